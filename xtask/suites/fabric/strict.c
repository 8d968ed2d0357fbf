/* A libfabric whose one provider, "strict", demands every mode that Muster says it can follow, and
 * aborts when a rule of fi_mr(3), fi_getinfo(3) or fi_cq(3) is broken. It moves the data with the
 * tcp provider of the real library, whose path is REAL_LIBRARY.
 *
 * It also does what providers may do: it reorders completions, says that it is full, and limits the
 * length of a transfer. These variables add faults:
 *   STRICT_PINNABLE=BYTES  no longer region can be registered
 *   STRICT_SILENT=1        sends are lost
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(rule)                                                                              \
    ((rule) ? (void)0 : (fprintf(stderr, "strict: line %d: %s\n", __LINE__, #rule), abort()))

enum {
    MR_MODES = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT,
    LONGEST_TRANSFER = 300000,
    /* One post in so many finds the queue full. */
    FULL_PERIOD = 7,
    /* A key is its region's address above a serial number, so an initiator can work out an offset.
     */
    SERIAL_BITS = 16,
};

struct region {
    struct fid_mr public;
    struct fid_mr *real;
    const char *first, *end;
    uint64_t access;
    int is_bound, is_enabled, transfers;
};

/* What a posted operation keeps in its struct fi_context2, which only the provider may touch. */
struct posted {
    struct region *region;
    int is_transfer;
    unsigned char canary[sizeof(struct fi_context2) - 2 * sizeof(void *)];
};

/* A process has one endpoint at a time. */
static struct {
    struct fi_ops_fabric fabric;
    struct fi_ops_domain domain;
    struct fi_ops_mr mr;
    struct fi_ops_cq cq;
    struct fi_ops ep;
    struct fi_ops_msg msg;
    struct fi_ops_rma rma;
} real, own;
static int bound_regions;

static void *real_function(const char *name)
{
    void *library = dlopen(REAL_LIBRARY, RTLD_NOW);
    REQUIRE(library);
    return dlsym(library, name);
}
#define REAL(function) ((__typeof__(function) *)real_function(#function))

/* Regions */

static int close_region(struct fid *fid)
{
    struct region *region = (struct region *)fid;
    REQUIRE(region->transfers == 0);
    bound_regions -= region->is_bound;
    int result = fi_close(&region->real->fid);
    /* It is not freed, so that a later use is noticed. */
    region->is_enabled = 0;
    return result;
}

static int bind_region(struct fid *fid, struct fid *endpoint, uint64_t flags)
{
    REQUIRE(endpoint->fclass == FI_CLASS_EP && flags == 0);
    ((struct region *)fid)->is_bound = 1;
    bound_regions++;
    return 0;
}

static int enable_region(struct fid *fid, int command, void *argument)
{
    struct region *region = (struct region *)fid;
    REQUIRE(command == FI_ENABLE && !argument && region->is_bound);
    region->is_enabled = 1;
    region->public.key = fi_mr_key(region->real);
    return 0;
}

static int register_region(struct fid *domain, const void *memory, size_t length, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **out,
                           void *context)
{
    static struct fi_ops ops = {
        .size = sizeof ops, .close = close_region, .bind = bind_region, .control = enable_region};
    static uint16_t serial;
    const char *pinnable = getenv("STRICT_PINNABLE");
    REQUIRE(length > 0 && offset == 0 && flags == 0);
    if (pinnable && length > strtoull(pinnable, NULL, 10))
        return -FI_ENOMEM;
    struct region *region = malloc(sizeof *region);
    REQUIRE(region);
    *region = (struct region){
        .public = {{FI_CLASS_MR, context, &ops}, region, FI_KEY_NOTAVAIL},
        .first = memory,
        .end = (const char *)memory + length,
        .access = access,
    };
    key = (uint64_t)(uintptr_t)memory << SERIAL_BITS | serial++;
    *out = &region->public;
    return real.mr.reg(domain, memory, length, access, 0, key, 0, &region->real, NULL);
}

/* Operations */

static int is_full(void)
{
    static unsigned posts;
    return ++posts % FULL_PERIOD == 0;
}

/* Checks an operation's memory, and gives the real provider's descriptor for it. */
static void *check_memory(struct region *region, struct iovec memory, uint64_t access)
{
    const char *first = memory.iov_base;
    REQUIRE(region && region->is_enabled && (region->access & access) == access);
    REQUIRE(region->first <= first && first + memory.iov_len <= region->end);
    REQUIRE(memory.iov_len <= LONGEST_TRANSFER);
    return fi_mr_desc(region->real);
}

static ssize_t note_post(ssize_t result, void *context, struct region *region, int is_transfer)
{
    struct posted *posted = context;
    if (result == 0) {
        *posted = (struct posted){.region = region, .is_transfer = is_transfer};
        memset(posted->canary, 0xa5, sizeof posted->canary);
        region->transfers += is_transfer;
    }
    return result;
}

static void note_completion(struct posted *posted)
{
    for (size_t i = 0; i < sizeof posted->canary; i++)
        REQUIRE(posted->canary[i] == 0xa5);
    REQUIRE(posted->region->is_enabled);
    posted->region->transfers -= posted->is_transfer;
    memset(posted, 0, sizeof *posted);
}

static ssize_t receive(struct fid_ep *endpoint, void *memory, size_t length, void *region,
                       fi_addr_t from, void *context)
{
    void *descriptor = check_memory(region, (struct iovec){memory, length}, FI_RECV);
    if (is_full())
        return -FI_EAGAIN;
    ssize_t result = real.msg.recv(endpoint, memory, length, descriptor, from, context);
    return note_post(result, context, region, 0);
}

static ssize_t send_message(struct fid_ep *endpoint, const struct fi_msg *message, uint64_t flags)
{
    struct fi_msg copy = *message;
    REQUIRE(message->iov_count == 1);
    void *descriptor = check_memory(message->desc[0], message->msg_iov[0], FI_SEND);
    if (is_full())
        return -FI_EAGAIN;
    if (getenv("STRICT_SILENT"))
        return 0;
    copy.desc = &descriptor;
    return note_post(real.msg.sendmsg(endpoint, &copy, flags), copy.context, message->desc[0], 0);
}

static ssize_t transfer(struct fid_ep *endpoint, const struct fi_msg_rma *message, uint64_t flags,
                        uint64_t access)
{
    struct fi_msg_rma copy = *message;
    struct fi_rma_iov remote = message->rma_iov[0];
    REQUIRE(message->iov_count == 1 && message->rma_iov_count == 1);
    REQUIRE(remote.key != FI_KEY_NOTAVAIL && remote.addr >= remote.key >> SERIAL_BITS);
    void *descriptor = check_memory(message->desc[0], message->msg_iov[0], access);
    if (is_full())
        return -FI_EAGAIN;
    remote.addr -= remote.key >> SERIAL_BITS;
    copy.desc = &descriptor;
    copy.rma_iov = &remote;
    ssize_t result =
        (access == FI_READ ? real.rma.readmsg : real.rma.writemsg)(endpoint, &copy, flags);
    return note_post(result, copy.context, message->desc[0], 1);
}

static ssize_t read_remote(struct fid_ep *endpoint, const struct fi_msg_rma *message,
                           uint64_t flags)
{
    return transfer(endpoint, message, flags, FI_READ);
}

static ssize_t write_remote(struct fid_ep *endpoint, const struct fi_msg_rma *message,
                            uint64_t flags)
{
    /* Otherwise a flush could return before the data has arrived. */
    REQUIRE(flags & FI_DELIVERY_COMPLETE);
    return transfer(endpoint, message, flags, FI_WRITE);
}

static ssize_t read_completions(struct fid_cq *queue, void *out, size_t room)
{
    struct fi_cq_msg_entry *entries = out;
    ssize_t count = real.cq.read(queue, entries, room);
    for (ssize_t i = 0; i < count; i++)
        note_completion(entries[i].op_context);
    for (ssize_t i = 0; i < count / 2; i++) {
        struct fi_cq_msg_entry first = entries[i];
        entries[i] = entries[count - 1 - i];
        entries[count - 1 - i] = first;
    }
    return count;
}

static ssize_t read_error(struct fid_cq *queue, struct fi_cq_err_entry *entry, uint64_t flags)
{
    ssize_t count = real.cq.readerr(queue, entry, flags);
    if (count == 1 && entry->op_context)
        note_completion(entry->op_context);
    return count;
}

/* Objects: each is the real one, with some entries of its tables replaced. */

#define TAKE_OVER(pointer, table) (own.table = real.table = *(pointer), (pointer) = &own.table)

static int close_endpoint(struct fid *endpoint)
{
    REQUIRE(bound_regions == 0);
    return real.ep.close(endpoint);
}

/* The real provider must not see the modes that are followed here. */
static struct fi_info *unwrapped(const struct fi_info *info)
{
    struct fi_info *copy = REAL(fi_dupinfo)(info);
    copy->domain_attr->mr_mode = 0;
    copy->fabric_attr->prov_name = strdup(strchr(info->fabric_attr->prov_name, ';') + 1);
    return copy;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
                         void *context)
{
    int result = real.domain.endpoint(domain, unwrapped(info), out, context);
    if (result == 0) {
        TAKE_OVER((*out)->fid.ops, ep)->close = close_endpoint;
        TAKE_OVER((*out)->msg, msg)->recv = receive;
        TAKE_OVER((*out)->rma, rma)->readmsg = read_remote;
        own.msg.sendmsg = send_message;
        own.rma.writemsg = write_remote;
    }
    return result;
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **out,
                      void *context)
{
    int result = real.domain.cq_open(domain, attributes, out, context);
    if (result == 0) {
        TAKE_OVER((*out)->ops, cq)->read = read_completions;
        own.cq.readerr = read_error;
    }
    return result;
}

static int open_addresses(struct fid_domain *domain, struct fi_av_attr *attributes,
                          struct fid_av **out, void *context)
{
    REQUIRE(attributes->count > 0);
    return real.domain.av_open(domain, attributes, out, context);
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
                       void *context)
{
    int result = real.fabric.domain(fabric, unwrapped(info), out, context);
    if (result == 0) {
        TAKE_OVER((*out)->mr, mr)->reg = register_region;
        TAKE_OVER((*out)->ops, domain)->endpoint = open_endpoint;
        own.domain.cq_open = open_queue;
        own.domain.av_open = open_addresses;
    }
    return result;
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **out, void *context)
{
    struct fi_fabric_attr copy = *attributes;
    copy.prov_name = strchr(attributes->prov_name, ';') + 1;
    int result = REAL(fi_fabric)(&copy, out, context);
    if (result == 0)
        TAKE_OVER((*out)->ops, fabric)->domain = open_domain;
    return result;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **out)
{
    if (!hints)
        return REAL(fi_getinfo)(version, node, service, flags, NULL, out);
    if (!(hints->mode & FI_CONTEXT2) || (hints->domain_attr->mr_mode & MR_MODES) != MR_MODES)
        return -FI_ENODATA;
    /* It would turn on EFA's own shared memory. */
    REQUIRE(!(hints->caps & FI_LOCAL_COMM));
    struct fi_info *own_hints = REAL(fi_dupinfo)(hints);
    own_hints->domain_attr->mr_mode = 0;
    own_hints->fabric_attr->prov_name = strdup("tcp");
    int result = REAL(fi_getinfo)(version, node, service, flags, own_hints, out);
    REAL(fi_freeinfo)(own_hints);
    for (struct fi_info *info = result == 0 ? *out : NULL; info; info = info->next) {
        char *name = info->fabric_attr->prov_name;
        int length = asprintf(&info->fabric_attr->prov_name, "strict;%s", name);
        REQUIRE(length > 0);
        free(name);
        info->mode |= FI_CONTEXT2;
        info->domain_attr->mr_mode = MR_MODES;
        info->ep_attr->max_msg_size = LONGEST_TRANSFER;
    }
    return result;
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return REAL(fi_dupinfo)(info);
}

void fi_freeinfo(struct fi_info *info)
{
    REAL(fi_freeinfo)(info);
}

const char *fi_strerror(int error)
{
    return REAL(fi_strerror)(error);
}
