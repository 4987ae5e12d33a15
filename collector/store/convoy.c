#include "collector/store/convoy.h"

/* The loads of one commit. Each of their threads holds a reference. */
struct trip {
	GPtrArray *loads;
	bool over, committed;
	GError *error;
};

struct Convoy {
	convoy_commit_fn commit;
	void *context;
	GMutex lock;
	GCond arrived;
	struct trip *boarding;
	bool under_way;
};

Convoy *convoy_new(convoy_commit_fn commit, void *context)
{
	Convoy *convoy = g_new0(Convoy, 1);

	convoy->commit = commit;
	convoy->context = context;
	g_mutex_init(&convoy->lock);
	g_cond_init(&convoy->arrived);
	return convoy;
}

void convoy_free(Convoy *convoy)
{
	g_cond_clear(&convoy->arrived);
	g_mutex_clear(&convoy->lock);
	g_free(convoy);
}

static void trip_clear(void *data)
{
	struct trip *trip = data;

	g_ptr_array_unref(trip->loads);
	g_clear_error(&trip->error);
}

static struct trip *board(Convoy *convoy, void *load)
{
	if (convoy->boarding) {
		g_rc_box_acquire(convoy->boarding);
	} else {
		convoy->boarding = g_rc_box_new0(struct trip);
		convoy->boarding->loads = g_ptr_array_new();
	}
	g_ptr_array_add(convoy->boarding->loads, load);
	return convoy->boarding;
}

bool convoy_join(Convoy *convoy, void *load, GError **error)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&convoy->lock);
	struct trip *trip = board(convoy, load);
	bool committed;

	while (convoy->under_way && !trip->over)
		g_cond_wait(&convoy->arrived, &convoy->lock);
	if (!trip->over) {
		convoy->boarding = NULL;
		convoy->under_way = true;
		g_mutex_unlock(&convoy->lock);
		committed = convoy->commit(convoy->context, trip->loads->pdata, trip->loads->len,
					   &trip->error);
		g_mutex_lock(&convoy->lock);
		trip->committed = committed;
		trip->over = true;
		convoy->under_way = false;
		g_cond_broadcast(&convoy->arrived);
	}
	committed = trip->committed;
	if (!committed)
		g_propagate_error(error, g_error_copy(trip->error));
	g_rc_box_release_full(trip, trip_clear);
	return committed;
}
