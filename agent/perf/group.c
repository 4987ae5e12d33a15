/*
 * The kernel's enabled time is not always the time that a count should have covered. A task's event
 * that is bound to one CPU stays enabled while the task runs elsewhere, and a pinned group that
 * loses its place stops both its clocks. Such a group gets a witness: a dummy event at the same
 * place, which needs no counter, and whose running time is the time that should have been covered.
 *
 * Nor is a sampled event's count always whole. One hit of a tracepoint can be worth many periods,
 * which gets it throttled, and recent kernels then stop its count as well. If its task leaves the
 * CPU meanwhile, they may never start it again. Such a tracepoint gets a twin, which only counts.
 * So does an event of the branch trace store, which has no count of its own.
 */
#include "agent/perf/group.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "agent/perf/bts.h"
#include "agent/perf/event.h"

#define TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

/* A witness is switched in and out just before or after its group, so their clocks drift apart. */
#define WITNESS_DRIFT_PERCENT 1

/* A twin may see a few more hits than its member as the kernel switches the two, or ends a task. */
#define TWIN_DRIFT_PERCENT 1
#define TWIN_DRIFT_HITS 100

/* A group cannot be read while a child is half way through inheriting it or exiting. */
#define READ_ATTEMPTS 200
#define READ_RETRY_US 100

struct value {
	uint64_t count, enabled_ns, running_ns, lost;
};

struct member {
	int fd;
	uint64_t read_format;
	struct value last;
	int twin_fd;
	bool uses_bts;
	uint64_t twin_count, twin_lead; /* its total, and the most by which that has been ahead */
};

struct Group {
	bool software, pinned, stopped;
	struct member witness;
	int64_t last_read_took_ns;
	unsigned n_members;
	struct member members[];
};

static bool open_witness(Group *group, const struct perf_event_attr *leader, struct place place)
{
	struct perf_event_attr attr = descriptor_dummy();
	bool follows_task = place.pid >= 0 && !place.cgroup;

	if (group->software || !(group->pinned || (follows_task && place.cpu >= 0)))
		return true;
	attr.inherit = leader->inherit;
	attr.enable_on_exec = leader->enable_on_exec;
	attr.read_format = group->witness.read_format = TIMES;
	group->witness.fd = descriptor_open(&attr, place, -1);
	return group->witness.fd >= 0;
}

/*
 * A tracepoint's is outside the group, because a throttle stops a whole group. One that needs a
 * counter is inside, so that the group's times hold for it.
 */
static bool open_twin(Group *group, struct member *member, const struct perf_event_attr *sampled,
		      const struct perf_event_attr *leader, struct place place)
{
	struct perf_event_attr attr = descriptor_dummy();
	bool may_be_throttled = sampled->type == PERF_TYPE_TRACEPOINT &&
				(sampled->freq || sampled->sample_period > 1);

	member->uses_bts = bts_has_event(sampled, member->fd);
	if (!may_be_throttled && !member->uses_bts)
		return true;
	attr.type = sampled->type;
	attr.config = sampled->config;
	attr.exclude_user = sampled->exclude_user;
	attr.exclude_kernel = sampled->exclude_kernel;
	attr.inherit = leader->inherit;
	attr.enable_on_exec = leader->enable_on_exec;
	attr.disabled = !member->uses_bts;
	member->twin_fd =
		descriptor_open(&attr, place, member->uses_bts ? group->members[0].fd : -1);
	return member->twin_fd >= 0;
}

Group *group_open(const struct perf_event_attr *attrs, unsigned n_members, struct place place,
		  unsigned *failed)
{
	g_autoptr(Group) group = g_malloc(sizeof(Group) + n_members * sizeof(struct member));

	*group = (Group){ .software = true, .pinned = attrs[0].pinned, .witness.fd = -1 };
	for (unsigned i = 0; i < n_members; i++) {
		int fd = descriptor_open(&attrs[i], place, i ? group->members[0].fd : -1);

		*failed = i;
		if (fd < 0)
			return NULL;
		group->members[group->n_members++] =
			(struct member){ fd, attrs[i].read_format, .twin_fd = -1 };
		group->software &= event_is_software(attrs[i].type);
		if (!open_twin(group, &group->members[i], &attrs[i], attrs, place))
			return NULL;
	}
	return open_witness(group, attrs, place) ? g_steal_pointer(&group) : NULL;
}

void group_free(Group *group)
{
	if (!group)
		return;
	descriptor_close(&group->witness.fd);
	/* The leader goes last, or each member would become a group of its own first. */
	while (group->n_members--) {
		descriptor_close(&group->members[group->n_members].twin_fd);
		descriptor_close(&group->members[group->n_members].fd);
	}
	g_free(group);
}

int group_fd(const Group *group, unsigned member)
{
	return group->members[member].fd;
}

bool group_set_filter(Group *group, unsigned member, const char *filter)
{
	int twin_fd = group->members[member].twin_fd;

	return ioctl(group->members[member].fd, PERF_EVENT_IOC_SET_FILTER, filter) == 0 &&
	       (twin_fd < 0 || ioctl(twin_fd, PERF_EVENT_IOC_SET_FILTER, filter) == 0);
}

/*
 * Members are open enabled, and follow their leader at one instant. PERF_IOC_FLAG_GROUP would
 * switch them one by one.
 */
static void switch_leader(const Group *group, unsigned long request)
{
	ioctl(group->members[0].fd, request, 0);
}

/* These start after the group and stop before it, so that they never see more by that alone. */
static void switch_witness_and_twins(const Group *group, unsigned long request)
{
	if (group->witness.fd >= 0)
		ioctl(group->witness.fd, request, 0);
	for (unsigned i = 0; i < group->n_members; i++)
		if (group->members[i].twin_fd >= 0 && !group->members[i].uses_bts)
			ioctl(group->members[i].twin_fd, request, 0);
}

void group_enable(Group *group)
{
	switch_leader(group, PERF_EVENT_IOC_ENABLE);
	switch_witness_and_twins(group, PERF_EVENT_IOC_ENABLE);
}

void group_disable(Group *group)
{
	switch_witness_and_twins(group, PERF_EVENT_IOC_DISABLE);
	switch_leader(group, PERF_EVENT_IOC_DISABLE);
	group->stopped = true;
}

/* Returns how many values it read: one, or for PERF_FORMAT_GROUP up to `capacity`, or none. */
static unsigned read_values(const struct member *member, struct value *values, unsigned capacity)
{
	uint64_t words[3 + 2 * TALLY_MAX_READINGS];
	unsigned has_lost = !!(member->read_format & PERF_FORMAT_LOST);
	ssize_t size = read(member->fd, words, sizeof(words));

	for (int i = 1; size < 0 && errno == ECHILD && i < READ_ATTEMPTS; i++) {
		g_usleep(READ_RETRY_US);
		size = read(member->fd, words, sizeof(words));
	}
	if (size <= 0)
		return 0;
	if (!(member->read_format & PERF_FORMAT_GROUP)) {
		values[0] = (struct value){ words[0], words[1], words[2], has_lost ? words[3] : 0 };
		return 1;
	}

	unsigned n_values = MIN(words[0], capacity);

	for (unsigned i = 0; i < n_values; i++) {
		const uint64_t *own = &words[3 + i * (1 + has_lost)];

		values[i] = (struct value){ own[0], words[1], words[2], has_lost ? own[1] : 0 };
	}
	return n_values;
}

/* A pinned group displaces all but other pinned ones at once, and reads as empty if it cannot. */
bool group_gets_counters(const struct perf_event_attr *attrs, unsigned n_members, int cpu)
{
	g_autofree struct perf_event_attr *trial = g_memdup2(attrs, n_members * sizeof(*attrs));
	struct value value;
	unsigned failed;

	for (unsigned i = 0; i < n_members; i++) {
		trial[i].inherit = trial[i].enable_on_exec = 0;
		trial[i].pinned = trial[i].disabled = !i;
		trial[i].read_format = TIMES;
	}

	g_autoptr(Group) group =
		group_open(trial, n_members, (struct place){ .pid = -1, .cpu = cpu }, &failed);

	/* Anyone may try on the CPU that this thread is on. */
	if (!group && (errno == EACCES || errno == EPERM))
		group = group_open(trial, n_members, (struct place){ .pid = 0, .cpu = -1 },
				   &failed);
	if (!group)
		return errno != EINVAL;
	group_enable(group);
	return read_values(&group->members[0], &value, 1);
}

/* A total can seem to fall, as when a group read gives a live child's losses for its parent's. */
static uint64_t advance(uint64_t *last, uint64_t now)
{
	uint64_t gain = now > *last ? now - *last : 0;

	*last += gain;
	return gain;
}

static struct interval take_difference(struct member *member, const struct value *now)
{
	return (struct interval){ .count = advance(&member->last.count, now->count),
				  .enabled_ns = advance(&member->last.enabled_ns, now->enabled_ns),
				  .running_ns = advance(&member->last.running_ns, now->running_ns),
				  .lost = advance(&member->last.lost, now->lost) };
}

static void rearm(const Group *group)
{
	switch_leader(group, PERF_EVENT_IOC_ENABLE);
	if (group->stopped)
		switch_leader(group, PERF_EVENT_IOC_DISABLE);
}

/* They are read before their members, for the same reason as they stop before them. */
static void read_twins(Group *group)
{
	for (unsigned i = 0; i < group->n_members; i++) {
		struct member *member = &group->members[i];
		uint64_t count;

		if (member->twin_fd >= 0 &&
		    read(member->twin_fd, &count, sizeof(count)) == sizeof(count))
			member->twin_count = count;
	}
}

static void add_throttled(struct member *member, struct interval *interval)
{
	uint64_t lead = member->twin_count - MIN(member->last.count, member->twin_count);
	uint64_t missed = advance(&member->twin_lead, lead);

	if (missed <= interval->count / 100 * TWIN_DRIFT_PERCENT + TWIN_DRIFT_HITS)
		return;
	interval->throttled = missed;
	interval->count += missed;
}

static void read_members(Group *group, struct interval *intervals)
{
	struct value values[TALLY_MAX_READINGS];
	unsigned n_read = read_values(&group->members[0], values, group->n_members);

	if (!n_read && group->pinned) {
		rearm(group);
		n_read = read_values(&group->members[0], values, group->n_members);
	}
	/* The leader gives only itself in a sampled group, and in one that a hotplug broke up. */
	for (unsigned i = 0; i < group->n_members; i++) {
		struct member *member = &group->members[i];

		if (i >= n_read && !(n_read && read_values(member, &values[i], 1)))
			values[i] = member->last;
		if (member->uses_bts)
			values[i].count = member->twin_count;
		intervals[i] = take_difference(member, &values[i]);
		add_throttled(member, &intervals[i]);
	}
}

static void scale(struct interval *interval, bool pinned)
{
	interval->enabled_ns = MAX(interval->enabled_ns, interval->running_ns);
	interval->estimate = interval->count;
	/*
	 * A pinned group takes no turns: what it missed is one stretch, of which nothing is known.
	 */
	if (pinned || !interval->running_ns) {
		interval->unscheduled_ns = interval->enabled_ns - interval->running_ns;
	} else {
		u128 scaled = (u128)interval->count * interval->enabled_ns / interval->running_ns;

		interval->estimate = MIN(scaled, UINT64_MAX);
	}
}

/* The witness's time since the last read, and by how much the group's own may differ from it. */
static uint64_t ask_witness(Group *group, int64_t read_began_ns, uint64_t *tolerance_ns)
{
	struct value now = group->witness.last;

	read_values(&group->witness, &now, 1);

	uint64_t due_ns = take_difference(&group->witness, &now).running_ns;
	int64_t took_ns = group->stopped ? 0 : tally_monotonic_ns() - read_began_ns;

	*tolerance_ns = due_ns / 100 * WITNESS_DRIFT_PERCENT + took_ns + group->last_read_took_ns;
	group->last_read_took_ns = took_ns;
	return due_ns;
}

void group_read(Group *group, struct interval *intervals)
{
	int64_t began_ns = tally_monotonic_ns();
	bool witnessed = group->witness.fd >= 0;
	uint64_t due_ns = 0, tolerance_ns = 0;

	read_twins(group);
	read_members(group, intervals);
	if (witnessed)
		due_ns = ask_witness(group, began_ns, &tolerance_ns);
	for (unsigned i = 0; i < group->n_members; i++) {
		struct interval *interval = &intervals[i];

		if (witnessed && due_ns > interval->running_ns + tolerance_ns)
			interval->enabled_ns = due_ns;
		else if (witnessed || group->software)
			interval->enabled_ns = interval->running_ns;
		scale(interval, group->pinned);
	}
	/* A child's copy of the group can lose its place too, and reads give no sign of that. */
	if (group->pinned && intervals[0].unscheduled_ns && !group->stopped)
		rearm(group);
}

bool group_is_dead(const Group *group)
{
	struct value first, second;

	return !read_values(&group->members[0], &first, 1) ||
	       !read_values(&group->members[0], &second, 1) ||
	       first.enabled_ns == second.enabled_ns;
}

void interval_add(struct interval *total, const struct interval *more)
{
	total->count += more->count;
	total->enabled_ns += more->enabled_ns;
	total->running_ns += more->running_ns;
	total->estimate += more->estimate;
	total->unscheduled_ns += more->unscheduled_ns;
	total->lost += more->lost;
	total->throttled += more->throttled;
}
