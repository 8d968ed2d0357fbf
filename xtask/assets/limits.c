/* Holds a program on Linux to the limits of FreeBSD and macOS, whichever is the tighter. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    SOCKET_PATH = 104,
    MEMORY_NAME = 31,
    LOCAL_BUFFER = 8 << 10,
    NETWORK_BUFFER = 64 << 10,
    PIPE_BUFFER = 16 << 10,
    BACKLOG = 128,
    PAGE = 16 << 10,
    LINUX_PAGE = 4 << 10,
};

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static int fail(int error)
{
    errno = error;
    return -1;
}

static int refuses(const struct sockaddr *address, socklen_t length)
{
    const char *path = ((const struct sockaddr_un *)address)->sun_path;
    if (address->sa_family != AF_UNIX)
        return 0;
    size_t used = strnlen(path, length - offsetof(struct sockaddr_un, sun_path));
    return used == 0 ? fail(ENOENT) : used >= SOCKET_PATH ? fail(ENAMETOOLONG) : 0;
}

int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    return refuses(address.__sockaddr__, length) ? -1 : NEXT(bind)(fd, address, length);
}

/* A full queue refuses a connection. */
int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    int result = refuses(address.__sockaddr__, length) ? -1 : NEXT(connect)(fd, address, length);
    return result < 0 && errno == EAGAIN ? fail(ECONNREFUSED) : result;
}

int listen(int fd, int backlog)
{
    return NEXT(listen)(fd, backlog < 0 || backlog > BACKLOG ? BACKLOG : backlog);
}

static int shrink(int fd, int family)
{
    /* Linux doubles it. */
    int bytes = (family == AF_UNIX ? LOCAL_BUFFER : NETWORK_BUFFER) / 2;
    if (fd >= 0) {
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, sizeof bytes);
    }
    return fd;
}

int socket(int family, int type, int protocol)
{
    return shrink(NEXT(socket)(family, type, protocol), family);
}

int socketpair(int family, int type, int protocol, int fds[2])
{
    int result = NEXT(socketpair)(family, type, protocol, fds);
    for (int end = 0; end < 2 && result == 0; end++)
        shrink(fds[end], family);
    return result;
}

int pipe2(int fds[2], int flags)
{
    int result = NEXT(pipe2)(fds, flags);
    if (result == 0)
        fcntl(fds[0], F_SETPIPE_SZ, PIPE_BUFFER);
    return result;
}

int shm_open(const char *name, int flags, mode_t mode)
{
    return strlen(name) > MEMORY_NAME ? fail(ENAMETOOLONG) : NEXT(shm_open)(name, flags, mode);
}

/* rustix's `poll` is this on Linux. On macOS it waits for whole milliseconds. */
int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *limit, const sigset_t *mask)
{
    (void)mask;
    long long millis = limit ? limit->tv_sec * 1000LL + (limit->tv_nsec + 999999) / 1000000 : -1;
    return millis > INT32_MAX ? fail(EINVAL) : poll(fds, count, (int)millis);
}

long sysconf(int name)
{
    long value = name == _SC_PAGESIZE ? PAGE : NEXT(sysconf)(name);
    return name == _SC_PHYS_PAGES ? value / (PAGE / LINUX_PAGE) : value;
}

static size_t whole_pages(size_t length)
{
    return (length + PAGE - 1) / PAGE * PAGE;
}

void *mmap(void *address, size_t length, int access, int flags, int fd, off_t offset)
{
    int is_fixed = flags & (MAP_FIXED | MAP_FIXED_NOREPLACE);
    if (offset % PAGE || (is_fixed && (uintptr_t)address % PAGE))
        return fail(EINVAL), MAP_FAILED;
    length = whole_pages(length);
    if (is_fixed || length == 0)
        return (void *)syscall(SYS_mmap, address, length, access, flags, fd, offset);
    char *room = (char *)syscall(SYS_mmap, NULL, length + PAGE, PROT_NONE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, (off_t)0);
    if (room == MAP_FAILED)
        return room;
    char *start = (char *)whole_pages((uintptr_t)room);
    syscall(SYS_munmap, room, start - room);
    syscall(SYS_munmap, start + length, room + PAGE - start);
    void *mapped = (void *)syscall(SYS_mmap, start, length, access, flags | MAP_FIXED, fd, offset);
    if (mapped == MAP_FAILED)
        munmap(start, length);
    return mapped;
}

void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));

int munmap(void *address, size_t length)
{
    return (uintptr_t)address % PAGE ? fail(EINVAL)
                                     : (int)syscall(SYS_munmap, address, whole_pages(length));
}

/* The loader and `malloc` still map Linux's pages, so a page counts as mapped if a part of it is.
 */
int msync(void *address, size_t length, int flags)
{
    if ((uintptr_t)address % PAGE)
        return fail(EINVAL);
    if (syscall(SYS_msync, address, length, flags) == 0)
        return 0;
    for (size_t page = 0; page < length; page += PAGE) {
        int parts = 0;
        for (size_t part = page; part < page + PAGE; part += LINUX_PAGE)
            parts += syscall(SYS_msync, (char *)address + part, LINUX_PAGE, flags) == 0;
        if (parts == 0)
            return fail(ENOMEM);
    }
    return 0;
}

int mincore(void *address, size_t length, unsigned char *residence)
{
    for (size_t page = 0; page < length; page += PAGE)
        if (syscall(SYS_mincore, (char *)address + page, LINUX_PAGE, residence++) != 0)
            return -1;
    return 0;
}

/* Both systems tell how many threads a process has. */
_Atomic size_t muster_live_threads = 1;
static pthread_key_t living;

struct start {
    void *(*body)(void *);
    void *argument;
};

static void count_end(void *unused)
{
    (void)unused;
    muster_live_threads--;
}

__attribute__((constructor)) static void count_first_thread(void)
{
    pthread_key_create(&living, count_end);
    pthread_setspecific(living, &living);
}

static void *run_thread(void *allocated)
{
    struct start start = *(struct start *)allocated;
    free(allocated);
    pthread_setspecific(living, &living);
    return start.body(start.argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                   void *argument)
{
    struct start *start = malloc(sizeof *start);
    if (!start)
        return EAGAIN;
    *start = (struct start){body, argument};
    muster_live_threads++;
    int error = NEXT(pthread_create)(thread, attributes, run_thread, start);
    if (error) {
        muster_live_threads--;
        free(start);
    }
    return error;
}
