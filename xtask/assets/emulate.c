/* Starts aarch64 programs under qemu-user, as binfmt_misc would if we could register with it.
 * It is built for both processors, and preloaded into every process of a test.
 * QEMU and SYSROOT are defined by the compiler's command line.
 * These functions run between fork and exec, so they allocate on the stack only. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static __typeof__(execve) *real_execve, *real_execvpe;
static __typeof__(posix_spawn) *real_spawn, *real_spawnp;

__attribute__((constructor)) static void find_real_functions(void)
{
    real_execve = dlsym(RTLD_NEXT, "execve");
    real_execvpe = dlsym(RTLD_NEXT, "execvpe");
    real_spawn = dlsym(RTLD_NEXT, "posix_spawn");
    real_spawnp = dlsym(RTLD_NEXT, "posix_spawnp");
}

/* The arguments that only posix_spawn has. */
struct spawn {
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static bool is_aarch64(const char *path)
{
    Elf64_Ehdr header;
    int file = access(path, X_OK) == 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    bool whole = read(file, &header, sizeof header) == sizeof header;
    close(file);
    return whole && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_machine == EM_AARCH64;
}

static const char *on_path(const char *name, char found[PATH_MAX])
{
    const char *folder = strchr(name, '/') ? NULL : getenv("PATH");
    while (folder && *folder) {
        int length = (int)strcspn(folder, ":");
        snprintf(found, PATH_MAX, "%.*s/%s", length, folder, name);
        if (access(found, X_OK) == 0)
            return found;
        folder += length + (folder[length] == ':');
    }
    return name;
}

static size_t count(char *const list[])
{
    size_t length = 0;
    while (list && list[length])
        length++;
    return length;
}

static int start(const char *name, bool search, char *const argv[], char *const envp[],
                 const struct spawn *spawn)
{
    char found[PATH_MAX], *environment[count(envp) + 1], *arguments[count(argv) + 12];
    char **next = environment, *audit = NULL, hidden[2 * PATH_MAX];
    /* The launcher's audit library is for aarch64, so the host's loader must not see it. */
    for (size_t i = 0; envp && envp[i]; i++) {
        *next = envp[i];
        if (strncmp(*next, "LD_AUDIT=/", 10) == 0) {
            snprintf(hidden, sizeof hidden, "GUEST_%s", *next);
            *next = hidden;
        }
        if (strncmp(*next, "GUEST_LD_AUDIT=", 15) == 0)
            audit = *next + strlen("GUEST_");
        next++;
    }
    *next = NULL;

    const char *path = search ? on_path(name, found) : name;
    if (is_aarch64(path)) {
        char *options[] = {QEMU, "-L", SYSROOT, "-0", argv[0], "-E", audit};
        next = mempcpy(arguments, options, sizeof options - (audit ? 0 : 2 * sizeof(char *)));
        *next++ = (char *)path;
        memcpy(next, argv + 1, count(argv) * sizeof *argv);
        name = QEMU;
        argv = arguments;
    }
    if (!spawn)
        return (search ? real_execvpe : real_execve)(name, argv, environment);
    return (search ? real_spawnp : real_spawn)(spawn->pid, name, spawn->actions, spawn->attributes,
                                               argv, environment);
}

int execve(const char *path, char *const argv[], char *const envp[])
{
    return start(path, false, argv, envp, NULL);
}

int execv(const char *path, char *const argv[])
{
    return start(path, false, argv, environ, NULL);
}

int execvp(const char *name, char *const argv[])
{
    return start(name, true, argv, environ, NULL);
}

int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])
{
    return start(path, false, argv, envp, &(struct spawn){pid, actions, attributes});
}

int posix_spawnp(pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])
{
    return start(name, true, argv, envp, &(struct spawn){pid, actions, attributes});
}
