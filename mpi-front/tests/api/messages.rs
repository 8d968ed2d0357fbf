use muster_mpi::{Communicator, ErrorClass, Request, Result};

use crate::{Reading, class_of, reading};

#[muster_mpi::test]
fn a_struct_travels_as_its_fields_in_order(world: &Communicator) -> Result<()> {
    let sent: Vec<_> = (0..30_000).map(reading).collect();
    if world.rank() == 0 {
        world.send(&sent, 1, 5)?;
        world.send_value((1_u8, 2_u32, 3_u8), 1, 7)?;
        return world.send_synchronously(&sent[3..4], 1, 6);
    }
    let (received, status) = world.receive_vec::<Reading<f64>>(None, None)?;
    assert!(received == sent);
    assert_eq!((status.source, status.tag, status.len), (0, 5, 30_000));
    let expected = [&[3][..], &1.5_f64.to_ne_bytes(), &1_u16.to_ne_bytes(), &3_u16.to_ne_bytes()];
    assert_eq!(world.receive_vec::<u8>(0, 7)?.0, [&[1][..], &2_u32.to_ne_bytes(), &[3]].concat());
    assert_eq!(world.receive_vec::<u8>(0, 6)?.0, expected.concat());
    Ok(())
}

#[muster_mpi::test]
fn mistakes_are_errors_and_the_job_goes_on(world: &Communicator) -> Result<()> {
    assert_eq!(class_of(world.send(&[1], 2, 0)), Some(ErrorClass::Rank));
    assert_eq!(class_of(world.send(&[1], 0, u32::MAX)), Some(ErrorClass::Tag));
    if world.rank() == 0 {
        return [3, 3, 0, 1].into_iter().try_for_each(|len| world.send(&vec![7_u8; len], 1, 0));
    }
    assert_eq!(class_of(world.receive(&mut [0_u8; 2], 0, 0)), Some(ErrorClass::Truncate));
    assert_eq!(class_of(world.receive_vec::<u16>(0, 0)), Some(ErrorClass::Type));
    assert_eq!(class_of(world.receive_value::<u8>(0, 0)), Some(ErrorClass::Count));
    assert_eq!(world.probe::<u8>(None, None)?.len, 1);
    assert_eq!(world.try_probe::<u8>(0, 0)?.map(|status| status.len), Some(1));
    assert_eq!(world.receive_value::<u8>(0, 0)?.0, 7);
    assert_eq!(world.try_probe::<u8>(None, None)?, None);
    Ok(())
}

#[muster_mpi::test(ranks = [1, 3])]
fn rings_need_no_order(world: &Communicator) -> Result<()> {
    let (next, previous) =
        ((world.rank() + 1) % world.size(), (world.rank() + world.size() - 1) % world.size());
    let (own, mut first, mut second) =
        (vec![world.rank(); 100_000], vec![0; 100_000], vec![0; 100_001]);
    world.send_receive(&own, next, &mut first, previous, 0)?;
    assert!(first.iter().all(|&rank| rank == previous));
    world.scope(|scope| {
        scope.send(&own, next, 1)?;
        let (filled, status) = scope.receive(&mut second, None, 1)?.wait()?;
        assert!(*filled == first && status.source == previous);
        Ok(())
    })
}

#[muster_mpi::test(ranks = 3)]
fn requests_outlive_their_handles(world: &Communicator) -> Result<()> {
    drop(world.start_receive(vec![0_usize; 1], None, None)?);
    world.barrier()?;
    if world.rank() > 0 {
        drop(world.start_send(vec![world.rank(); 200_000], 0, 0)?);
        return world.barrier();
    }
    let start = |from: usize| world.start_receive(vec![0; 300_000], from, 0);
    let (mut requests, mut sources) = (vec![start(1)?, start(2)?], 0);
    while let Some((_, (data, status))) = Request::wait_any(&mut requests)? {
        assert!(data == vec![status.source; 200_000]);
        sources += status.source;
    }
    assert_eq!(sources, 3);
    world.barrier()
}

#[muster_mpi::test]
fn a_scope_that_fails_withdraws_its_receives(world: &Communicator) {
    let mut buffer = [0];
    let outcome = world
        .scope(|scope| scope.receive(&mut buffer, None, 0).and_then(|_| scope.send(&[1], 9, 0)));
    assert_eq!(class_of(outcome), Some(ErrorClass::Rank));
}

#[muster_mpi::test]
fn threads_share_a_communicator(world: &Communicator) {
    let other = 1 - world.rank();
    std::thread::scope(|threads| {
        for tag in 0..3 {
            threads.spawn(move || {
                for round in 0..100 {
                    let mut got = [0];
                    world.send_receive(&[round * 3 + tag], other, &mut got, other, tag).unwrap();
                    assert_eq!(got, [round * 3 + tag]);
                }
            });
        }
    });
}

#[muster_mpi::test(ranks = 1)]
fn a_wait_that_cannot_end_hides_no_failure(world: &Communicator) -> Result<()> {
    let (mut never, mut short) = ([0_u8], [0_u8]);
    let outcome = world.scope(|scope| {
        scope.receive(&mut never, 0, 1)?;
        scope.receive(&mut short, 0, 2)?;
        scope.send(&[1_u8, 2], 0, 2)
    });
    assert_eq!(class_of(outcome), Some(ErrorClass::Truncate));

    // The receive takes the earlier message, and nothing matches the long one until later.
    let (earlier, long) = (world.start_send(vec![1_u8, 2], 0, 3)?, vec![7_u8; 1 << 20]);
    let outcome = world.send_receive(&long, 0, &mut short, 0, 3);
    assert_eq!(class_of(outcome), Some(ErrorClass::Truncate));
    drop((earlier.wait()?, long));
    assert!(world.receive_vec::<u8>(0, 3)?.0 == vec![7; 1 << 20]);
    Ok(())
}
