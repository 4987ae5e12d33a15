#include "agent/files/job.h"

#include <fcntl.h>
#include <stdalign.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>
#include <xxhash.h>

#define READER_STACK_BYTES (512 * KIB)

/*
 * A file system that answers each call just inside the deadline would still hold a capture up. So
 * slow calls on one resource may take SLOW_BURST_NS, and after that one part in SLOW_FACTOR of
 * the time.
 */
#define SLOW_CALL_NS (20 * NS_PER_MS)
#define SLOW_BURST_NS (2 * NS_PER_S)
#define SLOW_FACTOR 10
#define MAX_CHARGE_NS (500 * NS_PER_MS)
#define MAX_SLOW_RESOURCES 32

struct held_fd {
	int fd;
	uint64_t resource;
	struct held_fd *next;
};

struct slow_resource {
	uint64_t resource;
	int64_t paid_ns; /* when the time that it took will have been earned */
};

static struct {
	struct reader_slot *slots;
	int sockets[MAX_READERS];
	pthread_mutex_t lock; /* of the rest; never held across a call on a file */
	struct held_fd *unclosed;
	struct slow_resource slow[MAX_SLOW_RESOURCES];
} process = { .lock = PTHREAD_MUTEX_INITIALIZER };

static _Thread_local struct {
	struct reader_slot *slot;
	int64_t since_ns; /* when it named its resource */
	bool patient, refused;
	struct held_fd kept;
} reader;

uint64_t job_resource(uint64_t owner, const char *name)
{
	return XXH3_64bits_withSeed(name, strlen(name), owner) | 1ULL << 63;
}

static bool is_stuck(uint64_t resource)
{
	for (const struct reader_slot *slot = process.slots; slot < process.slots + MAX_READERS;
	     slot++)
		if (slot->state == SLOT_ABANDONED && slot->resource == resource &&
		    slot != reader.slot)
			return true;
	return false;
}

/* Its own entry, or else the one that has been out of debt for the longest. */
static struct slow_resource *find_slow(uint64_t resource)
{
	struct slow_resource *found = process.slow;

	for (size_t i = 1; i < MAX_SLOW_RESOURCES && found->resource != resource; i++)
		if (process.slow[i].resource == resource ||
		    process.slow[i].paid_ns < found->paid_ns)
			found = &process.slow[i];
	return found;
}

static bool is_too_slow(uint64_t resource, int64_t now_ns)
{
	pthread_mutex_lock(&process.lock);
	struct slow_resource slow = *find_slow(resource);

	pthread_mutex_unlock(&process.lock);
	return slow.resource == resource && slow.paid_ns - now_ns > SLOW_FACTOR * SLOW_BURST_NS;
}

/* Ends the wait for the last resource, and begins one for `resource`, which may be 0 for none. */
static void switch_to(uint64_t resource)
{
	uint64_t last = atomic_exchange(&reader.slot->resource, resource);
	int64_t now_ns = tally_monotonic_ns(), waited_ns = now_ns - reader.since_ns;

	reader.since_ns = now_ns;
	if (!last || waited_ns < SLOW_CALL_NS)
		return;
	pthread_mutex_lock(&process.lock);
	struct slow_resource *slow = find_slow(last);

	slow->paid_ns = MAX(slow->resource == last ? slow->paid_ns : 0, now_ns) +
			SLOW_FACTOR * MIN(waited_ns, MAX_CHARGE_NS);
	slow->resource = last;
	pthread_mutex_unlock(&process.lock);
}

bool job_wait_for(uint64_t resource)
{
	switch_to(resource);
	bool may_be_slow = reader.patient || resource == JOB_CGROUP_LOCK;

	if (!is_stuck(resource) && (may_be_slow || !is_too_slow(resource, reader.since_ns)))
		return true;
	switch_to(0);
	reader.refused = true;
	return false;
}

bool job_wait_for_device(int fd, uint64_t *device)
{
	struct statx cached;

	/* With these flags, FUSE and NFS answer without asking their servers. */
	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &cached) != 0)
		return false;
	*device = makedev(cached.stx_dev_major, cached.stx_dev_minor);
	return job_wait_for(*device);
}

static struct held_fd *take_closable(void)
{
	struct held_fd **link = &process.unclosed;

	pthread_mutex_lock(&process.lock);
	while (*link && is_stuck((*link)->resource))
		link = &(*link)->next;
	struct held_fd *held = *link;

	if (held)
		*link = held->next;
	pthread_mutex_unlock(&process.lock);
	return held;
}

static void close_what_can_be(void)
{
	for (struct held_fd *held; (held = take_closable()); g_free(held)) {
		switch_to(held->resource);
		close(held->fd);
	}
	switch_to(0);
}

void job_close(int fd, uint64_t resource)
{
	struct held_fd *held = g_new(struct held_fd, 1);

	pthread_mutex_lock(&process.lock);
	*held = (struct held_fd){ fd, resource, process.unclosed };
	process.unclosed = held;
	pthread_mutex_unlock(&process.lock);
	close_what_can_be();
}

void job_keep(int fd, uint64_t resource)
{
	reader.kept = (struct held_fd){ fd, resource };
}

/* False once the agent has gone, or has given up on this reader. */
static bool run_next_job(int socket)
{
	alignas(max_align_t) char request[READER_MAX_REQUEST_BYTES], bytes[READER_MAX_REPLY_BYTES];
	struct request_header header;
	struct reader_reply reply = { .bytes = bytes };

	reader.kept.fd = -1;
	if (channel_receive(socket, (struct iovec){ &header, sizeof(header) },
			    (struct iovec){ request, sizeof(request) }, &reply.fd, 0) < 0)
		return false;
	reply.size = MIN(header.reply_room, sizeof(bytes));
	reader.patient = header.patient;
	reader.refused = false;

	enum read_result result = header.job(request, &reply) ? READ_OK
				  : reader.refused	      ? READ_ABANDONED
							      : READ_FAILED;

	switch_to(0);
	return channel_send(socket, (struct iovec){ &result, sizeof(result) },
			    (struct iovec){ bytes, result == READ_OK ? reply.size : 0 }, reply.fd);
}

static void *run_jobs(void *slot)
{
	int socket = process.sockets[(struct reader_slot *)slot - process.slots];

	reader.slot = slot;
	reader.slot->tid = gettid();
	while (run_next_job(socket))
		;
	if (reader.kept.fd >= 0)
		job_close(reader.kept.fd, reader.kept.resource);
	close_what_can_be();
	close(socket);
	/* The agent frees a slot that it has not abandoned. */
	atomic_compare_exchange_strong(&reader.slot->state, &(int){ SLOT_ABANDONED }, SLOT_FREE);
	return NULL;
}

/* A stuck process must not hold the agent's sockets, locks, events, output or working directory. */
static void let_go_of_the_agent(int control)
{
	struct rlimit limit;

	dup2(control, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	if (chdir("/") != 0)
		_exit(EXIT_FAILURE);
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	prctl(PR_SET_NAME, "tally-files");
}

void job_serve(int control, struct reader_memory *memory)
{
	struct reader_slot *slots = memory->slots;
	pthread_attr_t attributes;
	pthread_t thread;
	unsigned index;
	int socket;

	pthread_mutex_lock(&memory->alive);
	let_go_of_the_agent(control);
	process.slots = slots;
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, READER_STACK_BYTES);
	while (channel_receive(STDIN_FILENO, (struct iovec){ &index, sizeof(index) },
			       (struct iovec){ 0 }, &socket, 0) >= 0) {
		process.sockets[index] = socket;
		if (socket >= 0 && pthread_create(&thread, &attributes, run_jobs, &slots[index]))
			close(socket);
	}
	_exit(EXIT_SUCCESS);
}
