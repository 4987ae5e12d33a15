#include "collector/store/group_commit.h"

/* The loads of one commit. Each of their threads holds a reference. */
struct trip {
	GPtrArray *loads;
	bool over, committed;
	GError *error;
};

struct GroupCommit {
	group_commit_fn commit;
	void *context;
	GMutex lock;
	GCond arrived;
	struct trip *boarding;
	bool under_way;
};

GroupCommit *group_commit_new(group_commit_fn commit, void *context)
{
	GroupCommit *group_commit = g_new0(GroupCommit, 1);

	group_commit->commit = commit;
	group_commit->context = context;
	g_mutex_init(&group_commit->lock);
	g_cond_init(&group_commit->arrived);
	return group_commit;
}

void group_commit_free(GroupCommit *group_commit)
{
	g_cond_clear(&group_commit->arrived);
	g_mutex_clear(&group_commit->lock);
	g_free(group_commit);
}

static void trip_clear(void *data)
{
	struct trip *trip = data;

	g_ptr_array_unref(trip->loads);
	g_clear_error(&trip->error);
}

static struct trip *board(GroupCommit *group_commit, void *load)
{
	if (group_commit->boarding) {
		g_rc_box_acquire(group_commit->boarding);
	} else {
		group_commit->boarding = g_rc_box_new0(struct trip);
		group_commit->boarding->loads = g_ptr_array_new();
	}
	g_ptr_array_add(group_commit->boarding->loads, load);
	return group_commit->boarding;
}

bool group_commit_join(GroupCommit *group_commit, void *load, GError **error)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&group_commit->lock);
	struct trip *trip = board(group_commit, load);
	bool committed;

	while (group_commit->under_way && !trip->over)
		g_cond_wait(&group_commit->arrived, &group_commit->lock);
	if (!trip->over) {
		group_commit->boarding = NULL;
		group_commit->under_way = true;
		g_mutex_unlock(&group_commit->lock);
		committed = group_commit->commit(group_commit->context, trip->loads->pdata,
						 trip->loads->len, &trip->error);
		g_mutex_lock(&group_commit->lock);
		trip->committed = committed;
		trip->over = true;
		group_commit->under_way = false;
		g_cond_broadcast(&group_commit->arrived);
	}
	committed = trip->committed;
	if (!committed)
		g_propagate_error(error, g_error_copy(trip->error));
	g_rc_box_release_full(trip, trip_clear);
	return committed;
}
