#include "agent/labels/placement.h"

/*
 * A reading holds for a quarter of a young process's age, while a launcher may still be moving it.
 * Later it holds for twice the age, and for MAX_READING_AGE_NS at most.
 */
#define YOUNG_NS (250 * NS_PER_MS)
/* While no task moves it holds for this long, since a cgroup of v1 can still be renamed. */
#define MAX_UNMOVED_NS (30 * NS_PER_S)

void placement_clear(struct placement *placement)
{
	membership_clear(&placement->seen);
	change_unref(placement->start);
	cgroup_path_unref(placement->inherited);
	g_clear_pointer(&placement->children_move, g_rc_box_release);
	g_clear_pointer(&placement->siblings_move, g_rc_box_release);
	*placement = (struct placement){ 0 };
}

void placement_inherit(struct placement *child, struct placement *parent, CgroupPath *parent_cgroup)
{
	if (!parent->children_move)
		parent->children_move = g_rc_box_new0(bool);
	child->siblings_move = g_rc_box_acquire(parent->children_move);
	child->inherited = cgroup_path_ref(parent_cgroup);
	child->cgroup_id = parent->cgroup_id;
	membership_observe(&child->seen, parent_cgroup, 0);
}

static bool has_left_parent(const struct placement *placement)
{
	return placement->inherited && placement->seen.latest &&
	       !g_str_equal(placement->inherited->text, placement->seen.latest->text);
}

void placement_collect(struct placement *placement, Lookahead *lookahead)
{
	if (placement->start && !lookahead_cgroups(lookahead, placement->start, &placement->seen))
		g_clear_pointer(&placement->start, change_unref);
	placement->confirmed_ns = MAX(placement->confirmed_ns, placement->seen.latest_ns);
	if (has_left_parent(placement))
		*placement->siblings_move = true;
}

void placement_start(struct placement *placement, Lookahead *lookahead, Change *start,
		     uint64_t time_ns)
{
	placement_collect(placement, lookahead);
	change_unref(placement->start);
	placement->start = change_ref(start);
	placement->start_ns = time_ns;
}

void placement_note_id(struct placement *placement, const struct task_id *task)
{
	bool moved = placement->cgroup_id && task->cgroup_id != placement->cgroup_id;

	if (!task->cgroup_id)
		return;
	placement->cgroup_id = task->cgroup_id;
	if (moved)
		placement->next_search_ns = 0;
	if (moved && placement->seen.latest_ns < task->time_ns) {
		membership_clear(&placement->seen);
		placement->confirmed_ns = 0;
	}
}

static bool is_stale(const struct placement *placement, const Lookahead *lookahead,
		     uint64_t time_ns)
{
	uint64_t read_ns = placement->confirmed_ns, age_ns = read_ns - placement->start_ns;
	uint64_t holds_ns = age_ns < YOUNG_NS ? age_ns / 4 : MIN(2 * age_ns, MAX_READING_AGE_NS);

	if (read_ns <= placement->start_ns || time_ns > read_ns + MAX_UNMOVED_NS)
		return true;
	return time_ns > read_ns + holds_ns &&
	       (placement->is_gone || lookahead_may_have_moved(lookahead, read_ns));
}

static void read_again(struct placement *placement, Lookahead *lookahead,
		       const struct task_id *task)
{
	g_autoptr(CgroupPath) path = lookahead_cgroup_now(lookahead, task->tid);

	/* The thread may have ended while its process goes on. */
	if (!path && task->tid != task->pid)
		path = lookahead_cgroup_now(lookahead, task->pid);
	placement->confirmed_ns = tally_monotonic_ns();
	placement->is_gone =
		!path || lookahead_has_change(lookahead, task->pid, CHANGE_FORK, UINT64_MAX);
	if (!placement->is_gone)
		membership_observe(&placement->seen, path, placement->confirmed_ns);
	placement_collect(placement, lookahead);
}

CgroupPath *placement_find(struct placement *placement, Lookahead *lookahead,
			   const struct task_id *task)
{
	if (placement->start)
		placement_collect(placement, lookahead);
	if (is_stale(placement, lookahead, task->time_ns))
		read_again(placement, lookahead, task);
	/* It ended before it could be read again, and its like are known to leave their parent. */
	if (placement->is_gone && task->time_ns > placement->seen.latest_ns &&
	    placement->siblings_move && *placement->siblings_move && !has_left_parent(placement))
		return NULL;
	return membership_at(&placement->seen, task->time_ns);
}
