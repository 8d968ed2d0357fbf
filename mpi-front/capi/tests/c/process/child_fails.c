// A spawned job that fails ends its parent, which would otherwise wait for it for ever.
// transports: shm
// seconds: 20
// case: aborts
// status: 7
// stderr: MPI_Abort
// case: exits
// status: 7
// stderr: spawned job
// case: never-starts
// status: 7
// stderr: spawned job
#include "failing_child.h"
