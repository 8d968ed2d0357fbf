/* Says so when this library is loaded into a process that has one of another ABI. The process goes
 * on, because the part that brought the other library may never call it. */
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <string.h>

enum { STANDARD, MPICH, OPEN_MPI, ABIS };

static const char *const abi_names[ABIS] = {"standard", "mpich", "openmpi"};

/* Exported, so that libraries that are loaded together share it. */
int muster_has_reported_mixing;

/* The name that a library gives itself: programs also open it through links. */
static const char *soname(const struct dl_phdr_info *library)
{
    ElfW(Addr) strings = 0, name = 0;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        if (library->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        const ElfW(Dyn) *entry = (const void *)(library->dlpi_addr + library->dlpi_phdr[i].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag == DT_STRTAB)
                strings = entry->d_un.d_ptr;
            if (entry->d_tag == DT_SONAME)
                name = entry->d_un.d_val;
        }
    }
    /* The loader relocates the entry only where it may write to it. */
    if (strings < library->dlpi_addr)
        strings += library->dlpi_addr;
    return name ? (const char *)(strings + name) : "";
}

static int note_path(struct dl_phdr_info *library, size_t size, void *paths_by_abi)
{
    (void)size;
    const char **paths = paths_by_abi,
               *name = strstr(library->dlpi_name, "libmpi") ? soname(library) : "";
    if (!strcmp(name, "libmpi_abi.so.1"))
        paths[STANDARD] = library->dlpi_name;
    if (!strcmp(name, "libmpi.so.12") || !strcmp(name, "libmpich.so.12"))
        paths[MPICH] = library->dlpi_name;
    if (!strcmp(name, "libmpi.so.40"))
        paths[OPEN_MPI] = library->dlpi_name;
    return 0;
}

__attribute__((constructor)) static void report_mixing(void)
{
    const char *paths[ABIS] = {0};
    dl_iterate_phdr(note_path, paths);
    for (int other = 0; other < ABIS && paths[ABI] && !muster_has_reported_mixing; other++) {
        if (other == ABI || !paths[other])
            continue;
        /* Prebuilt libraries are seldom for the standard ABI, so that part is the user's own. */
        int kept = other == STANDARD ? ABI : other, rebuilt = ABI + other - kept;
        muster_has_reported_mixing = 1;
        fprintf(stderr,
                "muster: this process has two MPI ABIs, which cannot work together: %s (%s) and "
                "%s (%s); build what uses the second again, with MUSTER_ABI=%s\n",
                paths[kept], abi_names[kept], paths[rebuilt], abi_names[rebuilt], abi_names[kept]);
    }
}
