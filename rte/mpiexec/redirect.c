/* An audit library, as in rtld-audit(7), through which mpiexec has the loader
 * open Muster's libraries whatever folder a program asks for them in.
 *
 * It is loaded into every process that a rank starts, so it stands alone: with
 * no C library it costs one mapping, and no run-time is started twice. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <stddef.h>
#include <sys/syscall.h>

/* NAME=PATH entries, each ended by a NUL, then an empty one. A copy, because
 * programs may overwrite their environment. */
static char table[1 << 16];

/* What the process was started with, until the loader has loaded what the program is linked with.
 */
static char **arguments, **variables;

/* What follows `start` in `text`, or NULL if `text` starts otherwise. */
static const char *after(const char *text, const char *start)
{
    while (*start)
        if (*text++ != *start++)
            return NULL;
    return text;
}

__attribute__((constructor)) static void read_table(int argc, char **argv, char **environment)
{
    (void)argc;
    arguments = argv, variables = environment;
    for (; environment && *environment; environment++) {
        const char *value = after(*environment, "_MUSTER_LIBRARIES=");
        for (size_t i = 0; value && value[i] && i < sizeof table - 2; i++)
            table[i] = value[i] == ':' ? 0 : value[i];
    }
}

/* The calls used here have been the same since version 1. */
unsigned int la_version(unsigned int version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned int flag)
{
    (void)cookie;
    if (flag != LA_SER_ORIG)
        return (char *)name;
    const char *file = name;
    for (const char *letter = name; *letter; letter++)
        if (*letter == '/')
            file = letter + 1;
    for (const char *entry = table; *entry; entry++) {
        const char *rest = after(entry, file);
        if (rest && *rest == '=')
            return (char *)rest + 1;
        while (*entry)
            entry++;
    }
    return (char *)name;
}

/* Under an auditor, glibc sizes static thread-local storage before it knows the program's
 * libraries, and then refuses those that need much of it: ThreadSanitizer, LeakSanitizer, some
 * allocators. No code of the program's has run by then, so the process starts again, with room for
 * them. */

static const char TUNABLES[] = "GLIBC_TUNABLES=", ROOM[] = "glibc.rtld.optional_static_tls=";
enum { PAGE = 4096, DEFAULT_ROOM = 512 };

static long system_call(long number, long a, long b, long c, long d)
{
#if defined __x86_64__
    register long fourth __asm__("r10") = d;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth)
                     : "rcx", "r11", "memory");
    return number;
#elif defined __i386__
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c), "S"(d) : "memory");
    return number;
#elif defined __aarch64__
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#else
    (void)number, (void)a, (void)b, (void)c, (void)d;
    return -1;
#endif
}

static int needs_static_storage(const struct link_map *library)
{
#ifdef __aarch64__
    /* The GNU linker does not set the flag there. */
    return library->l_ld != NULL;
#else
    for (const ElfW(Dyn) *entry = library->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_FLAGS)
            return (entry->d_un.d_val & DF_STATIC_TLS) != 0;
    return 0;
#endif
}

static size_t thread_local_bytes(const char *path)
{
    struct {
        ElfW(Ehdr) file;
        ElfW(Phdr) segments[32];
    } start;
    long file = system_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY, 0);
    if (file < 0)
        return 0;
    start.file.e_phoff = start.file.e_phnum = 0;
    long length = system_call(SYS_read, file, (long)&start, sizeof start, 0);
    system_call(SYS_close, file, 0, 0, 0);
    if (length != sizeof start || start.file.e_phoff != sizeof start.file)
        return 0;
    for (int i = 0; i < start.file.e_phnum && i < 32; i++)
        if (start.segments[i].p_type == PT_TLS)
            return start.segments[i].p_memsz + start.segments[i].p_align;
    return 0;
}

/* What follows the last `word` in the variable that starts with `name`, or NULL. */
static const char *find(const char *name, const char *word)
{
    const char *found = NULL;
    for (char **variable = variables; *variable; variable++)
        for (const char *rest = after(*variable, name); rest && *rest; rest++)
            if (after(rest, word))
                found = after(rest, word);
    return found;
}

static char *append(char *end, const char *text)
{
    while (*text)
        *end++ = *text++;
    return end;
}

/* Returns if it cannot: the loader then says what is wrong. */
static void start_again(size_t room)
{
    static char path[PAGE], tunables[PAGE];
    size_t count = 0;
    while (variables[count])
        count++;
    /* The process is not the program's own if Valgrind runs it, or the loader as a command. */
    int is_own = !find("LD_PRELOAD=", "/vgpreload_core");
    for (const ElfW(auxv_t) *entry = (void *)(variables + count + 1); entry->a_type; entry++)
        is_own &= entry->a_type != AT_BASE || entry->a_un.a_val;
    long link = (long)"/proc/self/exe";
    if (!is_own || system_call(SYS_readlinkat, AT_FDCWD, link, (long)path, PAGE - 1) < 0)
        return;

    char *changed[count + 2], **next = changed, *end = append(tunables, TUNABLES);
    for (char **variable = variables; *variable; variable++) {
        const char *given = after(*variable, TUNABLES);
        if (!given)
            *next++ = *variable;
        for (; given && *given; given++) {
            if (end >= tunables + PAGE - 2 * sizeof ROOM)
                return;
            *end++ = *given;
            if (!given[1])
                *end++ = ':';
        }
    }
    next[0] = tunables, next[1] = NULL;
    end = append(append(end, ROOM), "0x");
    for (int shift = 8 * sizeof room - 4; shift >= 0; shift -= 4)
        *end++ = "0123456789abcdef"[room >> shift & 15];
    system_call(SYS_execve, (long)path, (long)arguments, (long)changed, 0);
}

/* In decimal, or in hexadecimal after 0x. */
static size_t number(const char *text)
{
    size_t value = 0, base = after(text, "0x") ? 16 : 10;
    for (text += base == 16 ? 2 : 0; *text && *text != ':'; text++)
        value = value * base + (size_t)(*text > '9' ? (*text | 32) - 'a' + 10 : *text - '0');
    return value;
}

static size_t static_bytes;

unsigned int la_objopen(struct link_map *library, Lmid_t space, uintptr_t *cookie)
{
    (void)cookie;
    if (!variables || space != LM_ID_BASE || !needs_static_storage(library))
        return 0;
    static_bytes += thread_local_bytes(library->l_name);
    const char *room = find(TUNABLES, ROOM);
    if (static_bytes > (room ? number(room) : DEFAULT_ROOM))
        start_again(static_bytes + PAGE);
    return 0;
}

void la_activity(uintptr_t *cookie, unsigned int flag)
{
    (void)cookie;
    if (flag == LA_ACT_CONSISTENT)
        arguments = variables = NULL;
}
