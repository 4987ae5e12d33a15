#include "agent/capture/rings.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "agent/perf/descriptor.h"
#include "tally/base/units.h"

#define READY_AT_ONCE 64
/* Past this, rarer wakes save nothing, and the rest of a large ring is better kept for bursts. */
#define WAKE_MAX_BYTES MIB

enum source { SOURCE_RING, SOURCE_WAKE, SOURCE_WATCHED };

struct Rings {
	int epoll_fd, wake_fd, watched_fd;
	bool prompt;
	size_t bytes;
	unsigned count, capacity;
	struct event_ring items[]; /* never moved, since the reader holds no lock */
};

static bool listen_to(const Rings *rings, int fd, uint32_t events, enum source source)
{
	struct epoll_event event = { .events = events, .data.u32 = source };

	return epoll_ctl(rings->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

Rings *rings_new(unsigned capacity, bool prompt, GError **error)
{
	g_autoptr(Rings) rings = g_malloc(sizeof(Rings) + capacity * sizeof(struct event_ring));

	*rings = (Rings){ .watched_fd = -1, .prompt = prompt, .capacity = capacity };
	rings->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	rings->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (rings->epoll_fd >= 0 && rings->wake_fd >= 0 &&
	    listen_to(rings, rings->wake_fd, EPOLLIN | EPOLLET, SOURCE_WAKE))
		return g_steal_pointer(&rings);
	descriptor_fail(error, "wait on rings");
	return NULL;
}

void rings_free(Rings *rings)
{
	if (!rings)
		return;
	for (unsigned i = 0; i < rings->count; i++)
		ring_close(&rings->items[i].ring);
	descriptor_close(&rings->epoll_fd);
	descriptor_close(&rings->wake_fd);
	g_free(rings);
}

static bool add_ring(Rings *rings, unsigned event, int cpu, size_t bytes, GError **error)
{
	struct event_ring *item = &rings->items[rings->count];

	g_assert(rings->count < rings->capacity);
	*item = (struct event_ring){ .event = event, .cpu = cpu };
	if (!ring_open(&item->ring, cpu, bytes,
		       rings->prompt ? 1 : MIN(bytes / 2, WAKE_MAX_BYTES))) {
		if (errno != EPERM && errno != ENOMEM)
			return descriptor_fail(error, "make a ring");
		return tally_fail(error, TALLY_ERROR_TOO_LARGE,
				  "cannot lock a ring of %zu KiB for each CPU\n  use fewer pages "
				  "(-m) or --call-graph fp, raise `ulimit -l` or "
				  "kernel.perf_event_mlock_kb, or grant CAP_IPC_LOCK",
				  bytes / KIB);
	}
	rings->bytes += bytes;
	__atomic_store_n(&rings->count, rings->count + 1, __ATOMIC_RELEASE);
	return listen_to(rings, item->ring.fd, EPOLLIN, SOURCE_RING) ||
	       descriptor_fail(error, "wait on a ring");
}

bool rings_attach(Rings *rings, unsigned event, int cpu, size_t bytes, int event_fd, GError **error)
{
	unsigned index = 0;

	while (index < rings->count &&
	       (rings->items[index].event != event || rings->items[index].cpu != cpu))
		index++;
	if (index == rings->count && !add_ring(rings, event, cpu, bytes, error))
		return false;
	return ring_attach(&rings->items[index].ring, event_fd) ||
	       descriptor_fail(error, "send an event to its ring");
}

unsigned rings_count(const Rings *rings)
{
	return __atomic_load_n(&rings->count, __ATOMIC_ACQUIRE);
}

struct event_ring *rings_at(Rings *rings, unsigned index)
{
	return &rings->items[index];
}

size_t rings_bytes(const Rings *rings)
{
	return rings->bytes;
}

void rings_watch(Rings *rings, int fd)
{
	listen_to(rings, fd, EPOLLIN | EPOLLET, SOURCE_WATCHED);
	rings->watched_fd = fd;
}

static int whole_ms(int64_t timeout_ns)
{
	return timeout_ns < 0 ? -1 : (int)((timeout_ns + NS_PER_MS - 1) / NS_PER_MS);
}

bool rings_wait(Rings *rings, int64_t timeout_ns)
{
	struct epoll_event ready[READY_AT_ONCE];
	int n_ready = epoll_wait(rings->epoll_fd, ready, READY_AT_ONCE, whole_ms(timeout_ns));

	for (int i = 0; i < n_ready; i++)
		if (ready[i].data.u32 == SOURCE_WATCHED)
			return true;
	return false;
}

bool rings_rest(Rings *rings, int64_t timeout_ns)
{
	struct pollfd fds[] = { { rings->wake_fd, POLLIN }, { rings->watched_fd, POLLIN } };
	eventfd_t wakes;

	if (poll(fds, G_N_ELEMENTS(fds), whole_ms(timeout_ns)) > 0 && fds[0].revents)
		eventfd_read(rings->wake_fd, &wakes);
	return fds[1].revents;
}

/* Each write is an edge, so rings_wait() need not read the counter. */
void rings_wake(Rings *rings)
{
	eventfd_write(rings->wake_fd, 1);
}
