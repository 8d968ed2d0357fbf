//! Each function tries to reach a buffer that an operation may still be using.

use std::mem::forget;

use muster_mpi::{Communicator, Result, Window};

fn forget_a_request(world: &Communicator, data: Vec<u8>) -> Result<u8> {
    forget(world.start_receive(data, None, None)?);
    Ok(data[0])
}

fn forget_an_arrival(world: &Communicator, data: &mut [u8; 1]) -> Result<u8> {
    world.scope(|scope| {
        forget(scope.receive(data, None, None)?);
        Ok(data[0])
    })
}

fn change_what_is_being_sent(world: &Communicator, mut data: [u8; 1]) -> Result<()> {
    world.scope(|scope| {
        scope.send(&data, 0, 0)?;
        data[0] = 1;
        Ok(())
    })
}

fn lend_what_dies_first(world: &Communicator) -> Result<()> {
    world.scope(|scope| {
        let data = [world.rank()];
        scope.send(&data, 0, 0)
    })
}

fn receive_twice(world: &Communicator, data: &mut [u8]) -> Result<()> {
    world.scope(|scope| {
        scope.receive(data, None, 1)?;
        scope.receive(data, None, 2).map(drop)
    })
}

fn keep_an_arrival(world: &Communicator, data: &mut [u8]) {
    forget(world.scope(|scope| scope.receive(data, None, None)));
}

fn read_before_the_epoch_ends(window: &mut Window<u8>, mut data: [u8; 1]) -> Result<u8> {
    window.fence(|epoch| {
        epoch.get(&mut data, 0, 0)?;
        Ok(data[0])
    })
}

fn main() {}
