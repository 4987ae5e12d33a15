#include "agent/labels/lookahead.h"

#include <stdatomic.h>

#include "agent/cgroup/moves.h"
#include "agent/files/proc.h"
#include "agent/files/wait_limit.h"
#include "agent/labels/environment.h"
#include "agent/labels/inspect.h"
#include "agent/perf/descriptor.h"

/* Past this many young processes, a new one is read only if it is sampled. */
#define MAX_WATCHED 1024
/* An exec is recorded as it begins, and takes about this long to set the environment up. */
#define EXEC_NS (300 * NS_PER_US)
/* A launcher moves a job right after the fork. So the cgroup is read at 2, 10, 50 and 250 ms. */
#define FIRST_CGROUP_AGE_NS (2 * NS_PER_MS)
#define AGE_FACTOR 5
#define LAST_AGE_NS (250 * NS_PER_MS)
/*
 * /proc/PID/cgroup waits for a lock that each move of any task holds for many milliseconds. So the
 * worker gives such reads a tenth of its time, after a burst, and the sideband thread returns to
 * its rings after each slow one.
 */
#define WAIT_BURST_NS (500 * NS_PER_MS)
#define MAX_ROUND_NS (10 * NS_PER_MS)
#define NEVER UINT64_MAX

struct Change {
	enum change_kind kind;
	uint32_t tid;
	uint64_t time_ns;

	uint64_t environment_due_ns, cgroup_due_ns;
	struct environment *environment;
	uint64_t environment_read_ns;
	struct membership cgroups;
};

struct Lookahead {
	bool watch_cgroups;
	void (*refresh)(void *context);
	void *context;
	struct wait_limit cgroup_waits; /* the worker's */
	int moves_fd;
	_Atomic uint64_t last_move_ns; /* NEVER while a move could go unheard */

	GMutex lock;	     /* also of each Change; never held during a read */
	GHashTable *ahead;   /* by tid, a GQueue of those whose records wait for the worker */
	GHashTable *watched; /* by pid, the latest fork or exec that still has a read to come */
};

Change *change_ref(Change *change)
{
	return change ? g_atomic_rc_box_acquire(change) : NULL;
}

static void clear_change(void *pointer)
{
	Change *change = pointer;

	environment_unref(change->environment);
	membership_clear(&change->cgroups);
}

void change_unref(Change *change)
{
	if (change)
		g_atomic_rc_box_release_full(change, clear_change);
}

static void stop_watching(void *pointer)
{
	Change *change = pointer;

	change->environment_due_ns = change->cgroup_due_ns = NEVER;
	change_unref(change);
}

static void free_queue(void *queue)
{
	g_queue_free_full(queue, (GDestroyNotify)change_unref);
}

Lookahead *lookahead_new(bool watch_cgroups)
{
	Lookahead *lookahead = g_new0(Lookahead, 1);

	lookahead->watch_cgroups = watch_cgroups;
	lookahead->moves_fd = -1;
	lookahead->last_move_ns = NEVER;
	lookahead->cgroup_waits.burst_ns = WAIT_BURST_NS;
	g_mutex_init(&lookahead->lock);
	lookahead->ahead = g_hash_table_new_full(NULL, NULL, NULL, free_queue);
	lookahead->watched = g_hash_table_new_full(NULL, NULL, NULL, stop_watching);
	return lookahead;
}

void lookahead_free(Lookahead *lookahead)
{
	descriptor_close(&lookahead->moves_fd);
	g_hash_table_unref(lookahead->ahead);
	g_hash_table_unref(lookahead->watched);
	g_mutex_clear(&lookahead->lock);
	g_free(lookahead);
}

void lookahead_set_source(Lookahead *lookahead, void (*refresh)(void *context), void *context)
{
	lookahead->refresh = refresh;
	lookahead->context = context;
}

/* 0 for a record that changes nothing which /proc is asked for. */
static enum change_kind kind_of(const struct record *record)
{
	if (!record->pid)
		return 0;
	if (record->type == PERF_RECORD_COMM)
		return record->misc & PERF_RECORD_MISC_COMM_EXEC ? CHANGE_EXEC : CHANGE_RENAME;
	if (record->type == PERF_RECORD_EXIT)
		return CHANGE_EXIT;
	return record->type == PERF_RECORD_FORK && record->pid == record->tid ? CHANGE_FORK : 0;
}

static void watch(Lookahead *lookahead, Change *change)
{
	void *pid = GUINT_TO_POINTER(change->tid);
	const Change *known = g_hash_table_lookup(lookahead->watched, pid);

	if (change->kind == CHANGE_RENAME || (known && known->time_ns > change->time_ns))
		return;
	if (known)
		g_hash_table_remove(lookahead->watched, pid);
	if (change->kind == CHANGE_EXIT ||
	    (change->kind == CHANGE_FORK && !lookahead->watch_cgroups) ||
	    g_hash_table_size(lookahead->watched) >= MAX_WATCHED)
		return;
	if (change->kind == CHANGE_EXEC)
		change->environment_due_ns = change->time_ns + EXEC_NS;
	if (lookahead->watch_cgroups)
		change->cgroup_due_ns = change->time_ns + FIRST_CGROUP_AGE_NS;
	g_hash_table_insert(lookahead->watched, pid, change_ref(change));
}

void lookahead_add(Lookahead *lookahead, const struct record *record)
{
	if (!kind_of(record))
		return;

	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookahead->lock);
	void *tid = GUINT_TO_POINTER(record->tid);
	GQueue *queue = g_hash_table_lookup(lookahead->ahead, tid);
	Change *change = g_atomic_rc_box_new(Change);

	*change = (Change){ kind_of(record), record->tid, record->time_ns,
			    .environment_due_ns = NEVER, .cgroup_due_ns = NEVER };
	if (!queue)
		g_hash_table_insert(lookahead->ahead, tid, queue = g_queue_new());
	g_queue_push_tail(queue, change);
	watch(lookahead, change);
}

static uint64_t next_due_ns(const Change *change, uint64_t first_age_ns, uint64_t now_ns)
{
	for (uint64_t age_ns = first_age_ns; age_ns <= LAST_AGE_NS; age_ns *= AGE_FACTOR)
		if (change->time_ns + age_ns > now_ns)
			return change->time_ns + age_ns;
	return NEVER;
}

int lookahead_listen_for_moves(Lookahead *lookahead)
{
	return lookahead->moves_fd = lookahead->watch_cgroups ? moves_open() : -1;
}

bool lookahead_may_have_moved(const Lookahead *lookahead, uint64_t since_ns)
{
	return lookahead->last_move_ns >= since_ns - MIN(since_ns, MAX_READING_AGE_NS);
}

/*
 * A new process is in its parent's cgroup, of which the worker has a true reading if nothing has
 * moved for long enough. Its reads then wait for a move, and lapse if none comes while it is young.
 */
static uint64_t cgroup_due_ns(const Lookahead *lookahead, Change *change, uint64_t now_ns)
{
	if (lookahead_may_have_moved(lookahead, change->time_ns))
		return change->cgroup_due_ns;
	if (now_ns > change->time_ns + LAST_AGE_NS)
		change->cgroup_due_ns = NEVER;
	return NEVER;
}

static uint64_t due_at_ns(const Lookahead *lookahead, Change *change, uint64_t now_ns)
{
	uint64_t cgroup_ns = cgroup_due_ns(lookahead, change, now_ns);

	return MIN(change->environment_due_ns, cgroup_ns);
}

/* Called with the lock held, which it lets go of while it reads. */
static void read_due(Lookahead *lookahead, Change *change)
{
	uint64_t start_ns = tally_monotonic_ns();
	bool for_environment = change->environment_due_ns <= start_ns;
	bool for_cgroup = cgroup_due_ns(lookahead, change, start_ns) <= start_ns;

	g_mutex_unlock(&lookahead->lock);
	struct environment *environment = for_environment ? inspect_environment(change->tid) : NULL;
	uint64_t now_ns = tally_monotonic_ns();
	g_autoptr(CgroupPath) cgroup = for_cgroup ? inspect_cgroup(change->tid) : NULL;
	/* The read may have been given up, and then the next is still worth making. */
	bool lives = for_cgroup && (cgroup || proc_exists((pid_t)change->tid));

	g_mutex_lock(&lookahead->lock);
	if (for_environment) {
		change->environment = environment;
		change->environment_read_ns = now_ns;
		change->environment_due_ns =
			environment ? NEVER : next_due_ns(change, EXEC_NS, now_ns);
	}
	membership_observe(&change->cgroups, cgroup, now_ns);
	if (for_cgroup && change->cgroup_due_ns != NEVER)
		change->cgroup_due_ns =
			lives ? next_due_ns(change, FIRST_CGROUP_AGE_NS, now_ns) : NEVER;
}

/* Lists the changes that have a read due, and returns when the first of the others has. */
static uint64_t list_due(Lookahead *lookahead, GPtrArray *due)
{
	uint64_t now_ns = tally_monotonic_ns(), first_ns = NEVER;
	GHashTableIter iterator;
	void *value;

	g_hash_table_iter_init(&iterator, lookahead->watched);
	while (g_hash_table_iter_next(&iterator, NULL, &value)) {
		Change *change = value;
		uint64_t due_ns = due_at_ns(lookahead, change, now_ns);

		if (change->environment_due_ns == NEVER && change->cgroup_due_ns == NEVER)
			g_hash_table_iter_remove(&iterator);
		else if (due_ns <= now_ns)
			g_ptr_array_add(due, change_ref(change));
		else
			first_ns = MIN(first_ns, due_ns);
	}
	return first_ns;
}

int64_t lookahead_read(Lookahead *lookahead, bool moved)
{
	if (lookahead->moves_fd >= 0 && (moved || lookahead->last_move_ns == NEVER))
		lookahead->last_move_ns =
			moves_take(lookahead->moves_fd) ? (uint64_t)tally_monotonic_ns() : NEVER;

	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookahead->lock);

	if (!g_hash_table_size(lookahead->watched))
		return -1;
	g_autoptr(GPtrArray) due = g_ptr_array_new_with_free_func((GDestroyNotify)change_unref);
	uint64_t next_ns = list_due(lookahead, due);
	int64_t end_ns = tally_monotonic_ns() + MAX_ROUND_NS;

	for (unsigned i = 0; i < due->len; i++) {
		Change *change = due->pdata[i];

		if (tally_monotonic_ns() < end_ns)
			read_due(lookahead, change);
		next_ns = MIN(next_ns, due_at_ns(lookahead, change, tally_monotonic_ns()));
	}
	return next_ns == NEVER ? -1 : (int64_t)next_ns;
}

Change *lookahead_take(Lookahead *lookahead, const struct record *record)
{
	if (!kind_of(record))
		return NULL;

	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookahead->lock);
	void *tid = GUINT_TO_POINTER(record->tid);
	GQueue *queue = g_hash_table_lookup(lookahead->ahead, tid);

	for (GList *link = queue ? queue->head : NULL; link; link = link->next) {
		Change *change = link->data;

		if (change->kind != kind_of(record) || change->time_ns != record->time_ns)
			continue;
		g_queue_delete_link(queue, link);
		if (!queue->length)
			g_hash_table_remove(lookahead->ahead, tid);
		return change;
	}
	return NULL;
}

static bool is_ahead(Lookahead *lookahead, uint32_t tid, unsigned kinds, uint64_t until_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookahead->lock);
	const GQueue *queue = g_hash_table_lookup(lookahead->ahead, GUINT_TO_POINTER(tid));

	for (const GList *link = queue ? queue->head : NULL; link; link = link->next) {
		const Change *change = link->data;

		if (change->kind & kinds && change->time_ns <= until_ns)
			return true;
	}
	return false;
}

bool lookahead_has_change(Lookahead *lookahead, uint32_t tid, unsigned kinds, uint64_t until_ns)
{
	if (lookahead->refresh)
		lookahead->refresh(lookahead->context);
	return is_ahead(lookahead, tid, kinds, until_ns);
}

bool lookahead_has_exited(Lookahead *lookahead, uint32_t tid)
{
	return is_ahead(lookahead, tid, CHANGE_EXIT, UINT64_MAX);
}

struct environment *lookahead_environment(Lookahead *lookahead, const Change *exec)
{
	g_mutex_lock(&lookahead->lock);
	struct environment *environment = exec->environment;
	uint64_t read_ns = exec->environment_read_ns;

	g_mutex_unlock(&lookahead->lock);
	/* After another exec, as by `env`, what was read was the next program's. */
	if (!environment ||
	    lookahead_has_change(lookahead, exec->tid, CHANGE_FORK | CHANGE_EXEC, read_ns))
		return NULL;
	return environment_ref(environment);
}

bool lookahead_puts_off_cgroups(const Lookahead *lookahead)
{
	return wait_limit_is_reached(&lookahead->cgroup_waits);
}

CgroupPath *lookahead_cgroup_now(Lookahead *lookahead, uint32_t tid)
{
	int64_t start_ns = tally_monotonic_ns();

	if (lookahead_puts_off_cgroups(lookahead) || lookahead_has_exited(lookahead, tid))
		return NULL;
	CgroupPath *path = inspect_cgroup(tid);

	wait_limit_charge(&lookahead->cgroup_waits, start_ns);
	return path;
}

bool lookahead_cgroups(Lookahead *lookahead, const Change *start, struct membership *membership)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lookahead->lock);

	membership_merge(membership, &start->cgroups);
	return start->cgroup_due_ns != NEVER;
}
