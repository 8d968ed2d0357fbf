// A program without a launcher learns that the job it spawned has failed.
// ranks: 0
// transports: shm
// seconds: 20
// case: aborts
// status: 1
// stderr: MPI_Abort
// case: exits
// status: 1
// stderr: lost rank 0 of a connected job
// case: never-starts
// status: 2
// stderr: spawned job
#include "failing_child.h"
