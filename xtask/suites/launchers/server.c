// The least launcher that libpmix allows: server VERSION MODE RANKS PROGRAM [ARGUMENT...]
//   bare      tells libpmix only the job's size
//   mapped    also gives it a map of nodes and ranks
//   refusing  registers no client
//   dead      stops serving before the ranks start
#define _GNU_SOURCE
#include <pmix.h>
#include <pmix_server.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_RANKS = 64 };

static const pmix_nspace_t job = "small-job";
static sem_t finished;

static void require(pmix_status_t status, const char *what)
{
    if (status != PMIX_SUCCESS) {
        fprintf(stderr, "server: %s: %s\n", what, PMIx_Error_string(status));
        exit(99);
    }
}

static void on_finished(pmix_status_t status, void *what)
{
    require(status, what);
    sem_post(&finished);
}

static void await(pmix_status_t status, const char *what)
{
    if (status != PMIX_OPERATION_SUCCEEDED) {
        require(status, what);
        sem_wait(&finished);
    }
}

static void register_job(uint32_t size, int mapped)
{
    pmix_info_t info[3];
    size_t count = 0;
    PMIx_Info_load(&info[count++], PMIX_JOB_SIZE, &size, PMIX_UINT32);
    if (mapped) {
        char host[256] = "", ranks[4 * MOST_RANKS] = "0", *nodes, *procs;
        gethostname(host, sizeof host - 1);
        for (uint32_t rank = 1; rank < size; rank++)
            sprintf(ranks + strlen(ranks), ",%u", rank);
        require(PMIx_generate_regex(host, &nodes), "node map");
        require(PMIx_generate_ppn(ranks, &procs), "rank map");
        PMIx_Info_load(&info[count++], PMIX_NODE_MAP, nodes, PMIX_REGEX);
        PMIx_Info_load(&info[count++], PMIX_PROC_MAP, procs, PMIX_REGEX);
    }
    await(PMIx_server_register_nspace(job, size, info, count, on_finished, "job"), "job");
}

static char **environment_of(int rank, int registered)
{
    pmix_proc_t proc = {.rank = rank};
    memcpy(proc.nspace, job, sizeof job);
    if (registered)
        await(PMIx_server_register_client(&proc, getuid(), getgid(), NULL, on_finished, "client"),
              "client");
    size_t count = 0;
    while (environ[count])
        count++;
    char **variables = calloc(count + 1, sizeof *variables);
    while (count--)
        variables[count] = strdup(environ[count]);
    require(PMIx_server_setup_fork(&proc, &variables), "environment");
    return variables;
}

int main(int argc, char **argv)
{
    int size = argc > 4 ? atoi(argv[3]) : 0;
    if (size < 1 || size > MOST_RANKS)
        require(PMIX_ERR_BAD_PARAM, "usage: server VERSION MODE RANKS PROGRAM [ARGUMENT...]");
    const char *mode = argv[2];
    if (!strstr(PMIx_Get_version(), argv[1]))
        require(PMIX_ERR_NOT_SUPPORTED, PMIx_Get_version());

    // It offers no service at all. Later versions of the structure are longer.
    static pmix_server_module_t services[4];
    sem_init(&finished, 0, 0);
    require(PMIx_server_init(services, NULL, 0), "start");
    register_job(size, strcmp(mode, "mapped") == 0);
    char **environments[MOST_RANKS];
    for (int rank = 0; rank < size; rank++)
        environments[rank] = environment_of(rank, strcmp(mode, "refusing") != 0);
    int serving = strcmp(mode, "dead") != 0;
    if (!serving)
        require(PMIx_server_finalize(), "stop");

    for (int rank = 0; rank < size; rank++) {
        if (fork() == 0) {
            execve(argv[4], argv + 4, environments[rank]);
            _exit(127);
        }
    }
    int status, first_failure = 0;
    while (wait(&status) > 0)
        if (!first_failure)
            first_failure = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (serving)
        require(PMIx_server_finalize(), "stop");
    return first_failure;
}
