// An idle rank is woken at most five times a second, whether it is outside MPI or blocked in it.
// Yet it makes progress at once when a peer needs it to.
// abis: standard
// transports: shm tcp
// idle: it counts wake-ups for some seconds
#include "check.h"

#include <dirent.h>

enum { WINDOW_SECONDS = 2, MOST_PER_SECOND = 5, TRIES = 8, LONG_MESSAGE = 4 << 20 };

/* How often the threads of a process have gone to sleep. */
static long sleeps_of(int process)
{
    char path[512], line[256];
    snprintf(path, sizeof path, "/proc/%d/task", process);
    DIR *tasks = opendir(path);
    CHECK(tasks);
    long total = 0, count;
    for (const struct dirent *task; (task = readdir(tasks));) {
        if (task->d_name[0] == '.')
            continue;
        snprintf(path, sizeof path, "/proc/%d/task/%s/status", process, task->d_name);
        FILE *status = fopen(path, "r");
        CHECK(status);
        while (fgets(line, sizeof line, status))
            if (sscanf(line, "voluntary_ctxt_switches: %ld", &count) == 1)
                total += count;
        fclose(status);
    }
    closedir(tasks);
    CHECK(total > 0);
    return total;
}

/* Rank 1 sleeps outside MPI, and watches itself and rank 0, which is blocked. The first naps of a
 * wait are short, and a loaded machine draws that phase out, so one quiet window is enough. */
static void count_wake_ups(void)
{
    int blocked = getpid();
    OK(MPI_Bcast(&blocked, 1, MPI_INT, 0, MPI_COMM_WORLD));
    if (rank == 1) {
        sleep(1);
        for (int try = 1;; try++) {
            double begin = MPI_Wtime();
            long inside = -sleeps_of(blocked), outside = -sleeps_of(getpid());
            sleep(WINDOW_SECONDS);
            inside += sleeps_of(blocked);
            outside += sleeps_of(getpid());
            double seconds = MPI_Wtime() - begin;
            if (inside <= MOST_PER_SECOND * seconds && outside <= MOST_PER_SECOND * seconds)
                break;
            if (try == TRIES)
                FAIL("in %.1f s, %ld wake-ups inside MPI and %ld outside", seconds, inside,
                     outside);
        }
    }
    OK(MPI_Barrier(MPI_COMM_WORLD));
}

/* Rank 1 is idle for a while, starts a send, and leaves MPI again. Its helper thread must carry
 * the send out. Left to its own timer it would take over half a second, in every try. */
static void send_after_idling(int idles_inside)
{
    static char data[LONG_MESSAGE];
    for (int try = 1, is_prompt = 0; !is_prompt; try++) {
        CHECK(try <= TRIES);
        if (rank != idles_inside)
            usleep(300 * 1000);
        OK(MPI_Barrier(MPI_COMM_WORLD));
        if (rank == 1) {
            MPI_Request request;
            OK(MPI_Isend(data, LONG_MESSAGE, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request));
            usleep(600 * 1000);
            OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        } else {
            double begin = MPI_Wtime();
            OK(MPI_Recv(data, LONG_MESSAGE, MPI_CHAR, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
            is_prompt = MPI_Wtime() - begin < 0.45;
        }
        OK(MPI_Bcast(&is_prompt, 1, MPI_INT, 0, MPI_COMM_WORLD));
    }
}

int main(void)
{
    start();
    count_wake_ups();
    send_after_idling(0);
    send_after_idling(1);
    return finish();
}
