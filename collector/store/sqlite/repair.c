#include "collector/store/sqlite/repair.h"

#include "collector/store/sqlite/files.h"
#include "collector/store/sqlite/rebuild.h"
#include "collector/store/sqlite/salvage.h"
#include "collector/store/sqlite/schema.h"

#define COPY_FILE "repair.db"
#define FIRST_PAUSE_NS NS_PER_S
#define LONGEST_PAUSE_NS (600 * NS_PER_S)

static char *copy_path(const SqliteStore *store)
{
	return g_build_filename(store->options->data_dir, COPY_FILE, NULL);
}

void repair_remove_leftovers(const SqliteStore *store)
{
	g_autofree char *path = copy_path(store);

	files_remove(path);
}

/* The copy, and then all of it again in the log. */
static bool check_room(SqliteStore *store, Connection *writer, GError **error)
{
	struct space space = database_space(store->database, writer);

	connection_forget_damage(writer);
	return space.disk_bytes >= 2 * space.used_bytes ||
	       tally_fail(error, TALLY_ERROR_NO_SPACE,
			  "it needs %s bytes of free disk for a while\n  free some space under %s",
			  tally_digits_grouped((u128)2 * space.used_bytes).text,
			  store->options->data_dir);
}

static bool repair_through_copy(SqliteStore *store, Connection *writer, struct rebuilt *rebuilt,
				GError **error)
{
	g_autofree char *path = copy_path(store);
	g_autoptr(GPtrArray) incomplete = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(Connection) copy = NULL;

	files_make_private(path);
	copy = connection_open(path, error);
	if (!copy || !schema_ensure(copy, path, error))
		return false;
	connection_script(copy, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
	if (!salvage_rows(writer, copy, incomplete, error))
		return false;
	/* Checksums miss a raw batch that was damaged before a VACUUM, which a second try finds. */
	*rebuilt = rebuild_store(store, copy, incomplete, !store->repair_pause_ns);
	connection_script(copy, "COMMIT");
	return connection_check(copy, error) && salvage_write_back(copy, writer, error);
}

static bool repair(SqliteStore *store, GError **error)
{
	Connection *writer = database_lock(store->database);
	struct rebuilt rebuilt;
	bool done;

	g_warning("the store is damaged, and is being repaired; agents spool meanwhile\n"
		  "  check the disk and the memory");
	done = check_room(store, writer, error) &&
	       repair_through_copy(store, writer, &rebuilt, error);
	repair_remove_leftovers(store);
	database_unlock(store->database);
	if (!done) {
		g_prefix_error(error, "cannot repair the damaged store: ");
		return false;
	}
	g_message("the store is repaired: %u parts were rebuilt, and %u were lost",
		  rebuilt.n_rebuilt, rebuilt.n_lost);
	store->n_repairs += MAX(1, rebuilt.n_rebuilt + rebuilt.n_lost);
	database_clear_damage(store->database);
	return true;
}

bool repair_store(void *self, GError **error)
{
	SqliteStore *store = self;
	int64_t began_ns = tally_monotonic_ns();
	bool done;

	if (!database_damage(store->database).found)
		return true;
	if (began_ns < store->repair_after_ns)
		return tally_fail(error, TALLY_ERROR_UNAVAILABLE, "the store awaits its repair");
	/* Also after one that succeeded, or a failing disk could keep ingest waiting for ever. */
	if (began_ns > store->repair_after_ns + LONGEST_PAUSE_NS)
		store->repair_pause_ns = 0;
	done = repair(store, error);
	store->repair_after_ns = tally_monotonic_ns() + store->repair_pause_ns;
	store->repair_pause_ns =
		CLAMP(2 * store->repair_pause_ns, FIRST_PAUSE_NS, LONGEST_PAUSE_NS);
	return done;
}
