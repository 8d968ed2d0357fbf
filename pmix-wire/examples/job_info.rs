//! A small PMIx client: prints what the launcher that started it says of the job.

use std::env;
use std::error::Error;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;

use muster_pmix_wire::pmix::{
    FIRST_TAG, Format, Frame, Hello, Proc, Reply, Request, ServerUri, Welcome,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Reads until `decode` has a whole message.
fn receive<T>(socket: &mut TcpStream, decode: impl Fn(&[u8]) -> Result<Option<T>>) -> Result<T> {
    let (mut bytes, mut piece) = (Vec::new(), [0; 4096]);
    loop {
        if let Some(message) = decode(&bytes)? {
            return Ok(message);
        }
        match socket.read(&mut piece)? {
            0 => return Err("the server hung up".into()),
            len => bytes.extend(&piece[..len]),
        }
    }
}

fn call(socket: &mut TcpStream, index: u32, request: &Request) -> Result<Reply> {
    let payload = &request.encode(Format::Plain);
    socket.write_all(&Frame { index, tag: FIRST_TAG, payload }.encode())?;
    receive(socket, |bytes| {
        let Some((frame, _)) = Frame::decode(bytes)? else { return Ok(None) };
        Ok(Some(Reply::decode(request.command(), frame.payload, Format::Plain)?))
    })
}

fn main() -> Result<()> {
    let uri = env::var("PMIX_SERVER_URI41").map_err(|_| "start this under a PMIx launcher")?;
    let me = Proc::new(&env::var("PMIX_NAMESPACE")?, env::var("PMIX_RANK")?.parse()?)?;
    let user = std::fs::File::from(std::os::fd::OwnedFd::from(std::io::pipe()?.0)).metadata()?;

    let mut socket = TcpStream::connect(uri.parse::<ServerUri>()?.address)?;
    socket.write_all(&Hello::new(me.clone(), user.uid(), user.gid(), Format::Plain).encode())?;
    let (welcome, _) = receive(&mut socket, |bytes| Ok(Welcome::decode(bytes)))?;
    let Welcome::Accepted { index } = welcome else { return Err(format!("{welcome:?}").into()) };

    if let Reply::JobInfo(job) = call(&mut socket, index, &Request::JobInfo)? {
        for info in job.values {
            println!("rank {}: {} = {:.100}", me.rank, info.key, format!("{:?}", info.value));
        }
    }
    call(&mut socket, index, &Request::Finalize).map(drop)
}
