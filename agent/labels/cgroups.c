#include "agent/labels/cgroups.h"

#include "agent/labels/table.h"
#include "tally/base/units.h"

/* In a cgroup namespace most IDs can never be found, and each sample must not look again. */
#define SEARCH_AGAIN_NS NS_PER_S

void cgroups_init(struct cgroups *cgroups, const struct cgroup_layout *layout)
{
	cgroups->layout = layout ? *layout : (struct cgroup_layout){ .has_v2_ids = true };
	cgroups->index = cgroup_index_new(cgroups->layout.v2_mount);
	cgroups->root = cgroup_path_new("/");
	cgroups->unknown = cgroup_path_new(LABEL_UNKNOWN);
}

void cgroups_clear(struct cgroups *cgroups)
{
	g_free(cgroups->layout.v2_mount);
	cgroup_index_free(cgroups->index);
	cgroup_path_unref(cgroups->root);
	cgroup_path_unref(cgroups->unknown);
}

static CgroupPath *find_live(struct cgroups *cgroups, struct placement *placement,
			     Lookahead *lookahead, const struct task_id *task, bool id_tells)
{
	if (cgroups->layout.ids_suffice && task->cgroup_id == CGROUP_ROOT_ID)
		return cgroups->root;
	CgroupPath *from_proc = task->pid ? placement_find(placement, lookahead, task) : NULL;

	if (!id_tells)
		return from_proc;
	CgroupPath *found = NULL;

	if (task->time_ns >= placement->next_search_ns) {
		found = cgroup_index_search(cgroups->index, task->cgroup_id, from_proc);
		placement->next_search_ns = found ? 0 : task->time_ns + SEARCH_AGAIN_NS;
	}

	/*
	 * If the whole hierarchy can be seen, then a path that has another ID is known to be wrong.
	 */
	return found || cgroup_index_is_complete(cgroups->index) ? found : from_proc;
}

CgroupPath *cgroups_find(struct cgroups *cgroups, struct placement *placement, Lookahead *lookahead,
			 const struct task_id *task)
{
	bool id_tells = cgroups->layout.has_v2_ids && task->cgroup_id > CGROUP_ROOT_ID;
	CgroupPath *known = id_tells ? cgroup_index_find(cgroups->index, task->cgroup_id) : NULL;

	placement_note_id(placement, task);
	if (known || !lookahead || task->is_idle)
		return known;
	CgroupPath *found = find_live(cgroups, placement, lookahead, task, id_tells);

	if (found)
		return found;
	cgroups->n_unlabelled += task->pid && lookahead_puts_off_cgroups(lookahead);
	return cgroups->unknown;
}
