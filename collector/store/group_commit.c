#include "collector/store/group_commit.h"

/* The requests of one commit. Each of their threads holds a reference. */
struct group {
	GPtrArray *requests;
	bool over, committed;
	GError *error;
};

struct GroupCommit {
	group_commit_fn commit;
	void *context;
	GMutex lock;
	GCond ended;
	struct group *next;
	bool under_way;
};

GroupCommit *group_commit_new(group_commit_fn commit, void *context)
{
	GroupCommit *group_commit = g_new0(GroupCommit, 1);

	group_commit->commit = commit;
	group_commit->context = context;
	g_mutex_init(&group_commit->lock);
	g_cond_init(&group_commit->ended);
	return group_commit;
}

void group_commit_free(GroupCommit *group_commit)
{
	g_cond_clear(&group_commit->ended);
	g_mutex_clear(&group_commit->lock);
	g_free(group_commit);
}

static void group_clear(void *data)
{
	struct group *group = data;

	g_ptr_array_unref(group->requests);
	g_clear_error(&group->error);
}

static struct group *join_next(GroupCommit *group_commit, void *request)
{
	if (group_commit->next) {
		g_rc_box_acquire(group_commit->next);
	} else {
		group_commit->next = g_rc_box_new0(struct group);
		group_commit->next->requests = g_ptr_array_new();
	}
	g_ptr_array_add(group_commit->next->requests, request);
	return group_commit->next;
}

bool group_commit_join(GroupCommit *group_commit, void *request, GError **error)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&group_commit->lock);
	struct group *group = join_next(group_commit, request);
	bool committed;

	while (group_commit->under_way && !group->over)
		g_cond_wait(&group_commit->ended, &group_commit->lock);
	if (!group->over) {
		group_commit->next = NULL;
		group_commit->under_way = true;
		g_mutex_unlock(&group_commit->lock);
		committed = group_commit->commit(group_commit->context, group->requests->pdata,
						 group->requests->len, &group->error);
		g_mutex_lock(&group_commit->lock);
		group->committed = committed;
		group->over = true;
		group_commit->under_way = false;
		g_cond_broadcast(&group_commit->ended);
	}
	committed = group->committed;
	if (!committed)
		g_propagate_error(error, g_error_copy(group->error));
	g_rc_box_release_full(group, group_clear);
	return committed;
}
