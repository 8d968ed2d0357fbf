use std::error::Error;
use std::path::PathBuf;

use muster_mpi::{Communicator, ErrorClass, File};
use tempfile::TempDir;

use crate::{class_of, reading};

/// A path in a folder of rank 0's.
fn shared_path(world: &Communicator) -> Result<(PathBuf, TempDir), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let mut path = folder.path().join("data").to_string_lossy().as_bytes().to_vec();
    world.broadcast_vec(&mut path, 0)?;
    Ok((String::from_utf8(path)?.into(), folder))
}

#[muster_mpi::test(ranks = 3)]
fn columns_make_an_array(world: &Communicator) -> Result<(), Box<dyn Error>> {
    let (rank, (path, _folder)) = (world.rank(), shared_path(world)?);
    assert_eq!(class_of(File::<u8>::open(world, &path)), Some(ErrorClass::NoSuchFile));
    let mut file = File::create(world, &path)?;
    file.view_block([2, 3], [0..2, rank..rank + 1])?;
    file.write_at_all(&[reading(rank), reading(rank + 3)], 0)?;
    file.close()?;
    assert_eq!(std::fs::metadata(&path)?.len(), 6 * 13);

    let (file, mut found) = (File::open(world, &path)?, [reading(99); 8]);
    assert_eq!((file.len()?, file.read_at_all(&mut found, 1)?), (6, 5));
    assert_eq!(found[..5], [1, 2, 3, 4, 5].map(reading));
    assert_eq!((file.read_ordered(&mut found[..2])?, found[0]), (2, reading(2 * rank)));
    assert_eq!(file.read_shared(&mut found)?, 0);
    assert_eq!(class_of(file.write_at(&found, 0)), Some(ErrorClass::ReadOnly));
    Ok(())
}

#[muster_mpi::test(ranks = 3)]
fn shared_writes_never_overlap(world: &Communicator) -> Result<(), Box<dyn Error>> {
    let (letter, (path, _folder)) = (b'a' + world.rank() as u8, shared_path(world)?);
    let (file, mut found) = (File::create(world, &path)?, [0; 6]);
    file.write_ordered(&[letter])?;
    file.write_shared(&[letter])?;
    file.sync()?;
    file.read_at(&mut found, 0)?;
    found[3..].sort_unstable();
    assert_eq!(&found, b"abcabc");
    Ok(())
}
