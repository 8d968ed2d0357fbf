// A bad path is refused at the start. A full disk costs the trace or the report, but not the job.
// abis: standard
// transports: shm
// except: no-credit, it is about files
// except: own-cores, it is about files
// case: missing
// env: MUSTER_PROFILE=no/such/report.html
// status: 1
// stderr: no/such/report.html: No such file or directory
// case: full
// env: MUSTER_TRACE=/dev/full
// stdout: finished
// stderr: The trace stops early, after 0 B: cannot write /dev/full: No space left
// case: quota
// env: MUSTER_TRACE=trace.pftrace
// env: MUSTER_PROFILE=report.html
// stdout: finished
// stderr: trace.pftrace: File too large
// stderr: report.html: File too large
// stderr: costliest calls
#include "check.h"
#include <sys/resource.h>

int main(int argc, char **argv)
{
    start();
    if (argc > 1 && strcmp(argv[1], "quota") == 0)
        CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){20000, 20000}) == 0);
    // They fill the log more than once.
    for (int round = 0; round < 40000; round++)
        OK(MPI_Comm_size(MPI_COMM_WORLD, &size));
    finish();
    puts("finished");
    return 0;
}
