#include "agent/bpf/walkers.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/ioctl.h>

#include "agent/bpf/inbox.h"
#include "agent/bpf/program.h"
#include "agent/files/proc.h"
#include "agent/perf/descriptor.h"
#include "agent/perf/event.h"
#include "tally/base/units.h"

#define SWEEP_NS NS_PER_S

struct waiting_event {
	int fd;
	bool is_tracing;
};

struct followed {
	uint64_t since_ns;
	struct walk_target target;
};

struct Walkers {
	struct walkers_options options;
	Inbox *_Atomic inbox; /* set last, once the program is loaded; then the worker's */

	GMutex lock;
	BpfProgram *program;
	GError *refusal;
	struct relay relay;
	bool has_tracing;
	GArray *waiting; /* events to attach the program to, once it is loaded */
	GArray *held_fds;
	GHashTable *followed; /* by pid: a copy of the program's map */
	int64_t next_sweep_ns;
};

Walkers *walkers_new(const struct walkers_options *options)
{
	Walkers *walkers = g_new(Walkers, 1);

	*walkers = (Walkers){ *options, .relay = { -1, -1 },
			      .waiting = g_array_new(false, false, sizeof(struct waiting_event)),
			      .held_fds = g_array_new(false, false, sizeof(int)),
			      .followed = g_hash_table_new_full(NULL, NULL, NULL, g_free) };
	g_array_set_clear_func(walkers->held_fds, (GDestroyNotify)descriptor_close);
	g_mutex_init(&walkers->lock);
	return walkers;
}

void walkers_free(Walkers *walkers)
{
	if (!walkers)
		return;
	inbox_free(walkers->inbox);
	relay_close(&walkers->relay);
	program_free(walkers->program);
	g_clear_error(&walkers->refusal);
	g_array_unref(walkers->waiting);
	g_array_unref(walkers->held_fds);
	g_hash_table_unref(walkers->followed);
	g_mutex_clear(&walkers->lock);
	g_free(walkers);
}

static bool set_program(int event_fd, int program_fd)
{
	return ioctl(event_fd, PERF_EVENT_IOC_SET_BPF, program_fd) == 0;
}

/*
 * A tracepoint's program belongs to the tracepoint, so it is attached through one of its events and
 * refused by the others. That one is held open, in case its CPU goes offline.
 */
static void attach(Walkers *walkers, struct waiting_event event)
{
	const int *entries = walkers->program->entry_fds;

	if (event.is_tracing && set_program(event.fd, entries[EVENT_TRACEPOINT])) {
		int held = fcntl(event.fd, F_DUPFD_CLOEXEC, 0);

		g_array_append_val(walkers->held_fds, held);
	} else if (!event.is_tracing || !set_program(event.fd, entries[EVENT_PROBE])) {
		set_program(event.fd, entries[EVENT_OVERFLOW]);
	}
}

static bool attach_relay(Walkers *walkers, int fd)
{
	return (walkers->relay.slots_fd != -1 || relay_open(&walkers->relay)) &&
	       walkers->relay.fd >= 0 && set_program(fd, walkers->relay.fd);
}

void walkers_add_event(Walkers *walkers, int fd, const struct perf_event_attr *attr)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&walkers->lock);
	struct waiting_event event = { fd, attr->type == PERF_TYPE_TRACEPOINT ||
						   event_is_uprobe(attr->type) };

	walkers->has_tracing |= event.is_tracing;
	if (walkers->program)
		attach(walkers, event);
	else if (event.is_tracing || !attr->inherit || !attach_relay(walkers, fd))
		g_array_append_val(walkers->waiting, event);
}

void walkers_remove_event(Walkers *walkers, int fd)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&walkers->lock);

	for (unsigned i = walkers->waiting->len; i--;)
		if (g_array_index(walkers->waiting, struct waiting_event, i).fd == fd)
			g_array_remove_index_fast(walkers->waiting, i);
}

static bool load(Walkers *walkers)
{
	const struct walkers_options *options = &walkers->options;

	if (walkers->program || walkers->refusal)
		return walkers->program;
	BpfProgram *program =
		program_load(options->object, options->object_bytes, options->buffer_bytes,
			     walkers->has_tracing, &walkers->refusal);

	if (!program)
		return false;
	Inbox *inbox = inbox_new(program->messages_fd, options);

	if (!inbox || (walkers->relay.fd >= 0 && !relay_point_to(&walkers->relay, program))) {
		descriptor_fail(&walkers->refusal, "start the BPF program");
		inbox_free(inbox);
		program_free(program);
		return false;
	}
	walkers->program = program;
	walkers->inbox = inbox;
	for (unsigned i = 0; i < walkers->waiting->len; i++)
		attach(walkers, g_array_index(walkers->waiting, struct waiting_event, i));
	g_array_set_size(walkers->waiting, 0);
	return true;
}

bool walkers_load(Walkers *walkers, GError **error)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&walkers->lock);

	if (!load(walkers))
		g_propagate_error(error, g_error_copy(walkers->refusal));
	return walkers->program;
}

BpfProgram *walkers_program(Walkers *walkers)
{
	return walkers_load(walkers, NULL) ? walkers->program : NULL;
}

static struct followed *find(Walkers *walkers, uint32_t pid)
{
	return g_hash_table_lookup(walkers->followed, GUINT_TO_POINTER(pid));
}

static void unfollow(Walkers *walkers, uint32_t pid)
{
	bpf_map_delete_elem(walkers->program->targets_fd, &pid);
	g_hash_table_remove(walkers->followed, GUINT_TO_POINTER(pid));
}

/* An exit's record can be lost, or come before the worker has caught up with the process. */
static bool make_room(Walkers *walkers)
{
	if (g_hash_table_size(walkers->followed) == MAX_WALK_TARGETS &&
	    tally_monotonic_ns() >= walkers->next_sweep_ns) {
		g_autoptr(GList) pids = g_hash_table_get_keys(walkers->followed);

		for (const GList *pid = pids; pid; pid = pid->next)
			if (!proc_exists(GPOINTER_TO_INT(pid->data)))
				unfollow(walkers, GPOINTER_TO_UINT(pid->data));
		walkers->next_sweep_ns = tally_monotonic_ns() + SWEEP_NS;
	}
	return g_hash_table_size(walkers->followed) < MAX_WALK_TARGETS;
}

static void follow(Walkers *walkers, uint32_t pid, struct followed wanted)
{
	if ((find(walkers, pid) || make_room(walkers)) &&
	    !bpf_map_update_elem(walkers->program->targets_fd, &pid, &wanted.target, BPF_ANY))
		g_hash_table_insert(walkers->followed, GUINT_TO_POINTER(pid),
				    g_memdup2(&wanted, sizeof(wanted)));
}

bool walkers_follow(Walkers *walkers, uint32_t pid, uint64_t time_ns,
		    const struct walk_target *target, bool replaces)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&walkers->lock);
	const struct followed *known = find(walkers, pid);

	if (!load(walkers))
		return false;
	if (!known || (replaces && known->since_ns < time_ns &&
		       memcmp(&known->target, target, sizeof(*target)) != 0))
		follow(walkers, pid, (struct followed){ time_ns, *target });
	return true;
}

void walkers_apply(Walkers *walkers, const struct record *record)
{
	bool is_fork = record->type == PERF_RECORD_FORK;
	bool is_exec =
		record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC;

	if (!walkers->inbox || record->pid != record->tid ||
	    !(is_fork || is_exec || record->type == PERF_RECORD_EXIT))
		return;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&walkers->lock);
	const struct followed *known = find(walkers, record->pid);
	const struct followed *parent = is_fork ? find(walkers, record->task.parent_pid) : NULL;

	/* Records of different CPUs come in any order. */
	if (known && known->since_ns > record->time_ns)
		return;
	if (parent)
		follow(walkers, record->pid, (struct followed){ record->time_ns, parent->target });
	else if (known)
		unfollow(walkers, record->pid);
}

const struct walk_message *walkers_find(Walkers *walkers, const struct record *sample)
{
	/* It came with the sample, but its notes are in the buffer. */
	if (sample->sample.walk) {
		walkers_pass_time(walkers, sample->time_ns);
		return sample->sample.walk;
	}
	return walkers->inbox ? inbox_find(walkers->inbox, sample->tid, sample->time_ns) : NULL;
}

void walkers_pass_time(Walkers *walkers, uint64_t time_ns)
{
	if (walkers->inbox)
		inbox_pass_time(walkers->inbox, time_ns);
}

void walkers_forget_note(Walkers *walkers, uint64_t key)
{
	if (walkers->inbox)
		bpf_map_update_elem(walkers->program->sent_notes_fd,
				    &(uint32_t){ key % SENT_NOTE_SLOTS }, &(uint64_t){ 0 },
				    BPF_ANY);
}
