#include "collector/export/open.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "collector/export/recording.h"
#include "collector/store/migrate/migrate.h"
#include "collector/store/sqlite/database.h"
#include "collector/store/tiers.h"
#include "tally/base/list.h"

#define SQLITE_MAGIC "SQLite format 3"
#define COPY_BYTES (64 * MIB) /* at a time */

static bool goes_on(GError **error)
{
	sigset_t pending;

	sigpending(&pending);
	return (!sigismember(&pending, SIGINT) && !sigismember(&pending, SIGTERM)) ||
	       tally_fail(error, TALLY_ERROR_FAILED, "it was interrupted");
}

static bool fail_to_copy(const char *to, GError **error)
{
	return tally_fail(error, TALLY_ERROR_FAILED,
			  "cannot copy it to %s: %s\n  set TMPDIR to a folder with room for it", to,
			  g_strerror(errno));
}

static bool copy_file(const char *from, const char *to, GError **error)
{
	int in = open(from, O_RDONLY | O_CLOEXEC),
	    out = open(to, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	bool done = (in >= 0 && out >= 0) || fail_to_copy(to, error);

	for (ssize_t copied = 1; done && copied;) {
		copied = sendfile(out, in, NULL, COPY_BYTES);
		done = copied < 0 ? fail_to_copy(to, error) : goes_on(error);
	}
	if (in >= 0)
		close(in);
	if (out >= 0)
		close(out);
	return done;
}

/* SQLite writes even to a store that it only reads, and an older one must be upgraded. */
static bool copy_store(const char *file, const struct store_options *options, GError **error)
{
	g_autofree char *copy = g_build_filename(options->data_dir, DATABASE_FILE, NULL);
	g_autofree char *log = g_strconcat(file, "-wal", NULL),
			*log_copy = g_strconcat(copy, "-wal", NULL);

	return copy_file(file, copy, error) &&
	       (!g_file_test(log, G_FILE_TEST_EXISTS) || copy_file(log, log_copy, error)) &&
	       migrate_upgrade(options, error);
}

static bool fill(Opened *opened, const char *path, const struct store_options *options,
		 GError **error)
{
	g_autofree char *file = g_file_test(path, G_FILE_TEST_IS_DIR)
					? g_build_filename(path, DATABASE_FILE, NULL)
					: g_strdup(path);
	g_autoptr(GMappedFile) mapped = g_file_test(file, G_FILE_TEST_IS_REGULAR)
						? g_mapped_file_new(file, false, NULL)
						: NULL;

	if (!mapped)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "%s is not a file that can be read\n  name an export, a "
				  "recording, or a copy of a store or of its folder",
				  file);

	g_autoptr(GBytes) bytes = g_mapped_file_get_bytes(mapped);

	if (g_bytes_get_size(bytes) >= sizeof(SQLITE_MAGIC) &&
	    memcmp(g_bytes_get_data(bytes, NULL), SQLITE_MAGIC, sizeof(SQLITE_MAGIC)) == 0)
		return copy_store(file, options, error);
	return recording_load(bytes, options, &opened->data, goes_on, error);
}

struct survey {
	struct opened_data all; /* its range and its time */
	GPtrArray *captures;
	char *event; /* the first that is sampled */
	bool has_default_event;
};

static bool add_span(void *context, const struct store_span *span, GError **error)
{
	struct survey *survey = context;
	struct tally_range *range = &survey->all.range;
	const char *capture = span->source->capture;

	range->from_ns = MIN(range->from_ns, align_down(span->first_start_ns, NS_PER_S));
	range->to_ns = MAX(range->to_ns,
			   align_up(MAX(span->last_end_ns, span->first_start_ns + 1), NS_PER_S));
	survey->all.now_ns = MAX(survey->all.now_ns, span->received_unix_ns);
	if ((survey->captures->len < MAX_CAPTURES || g_str_equal(capture, DEFAULT_CAPTURE)) &&
	    !g_ptr_array_find_with_equal_func(survey->captures, capture, g_str_equal, NULL))
		tally_list_add(survey->captures, g_strdup(capture));
	survey->has_default_event |= g_strv_contains(span->sampled_events, DEFAULT_EVENT);
	survey->event = survey->event ?: g_strdup(*span->sampled_events);
	return true;
}

/* Finds the defaults of queries, where the file does not state them. */
static bool survey_data(Opened *opened, GError **error)
{
	g_autoptr(GPtrArray) captures = tally_list_new(g_free);
	struct survey survey = { { .range.from_ns = INT64_MAX }, captures };
	struct opened_data *data = &opened->data;
	struct horizons horizons;
	bool done =
		store_spans(opened->store, &(struct store_query){ 0 }, add_span, &survey, error) &&
		store_horizons(opened->store, &horizons, error);

	data->event =
		g_strdup(survey.has_default_event || !survey.event ? DEFAULT_EVENT : survey.event);
	g_free(survey.event);
	if (!done || data->is_export)
		return done;
	if (!captures->len)
		return tally_fail(error, TALLY_ERROR_INVALID, "it holds no data");
	data->now_ns = survey.all.now_ns;
	data->range = survey.all.range;
	data->range.from_ns = MAX(data->range.from_ns, horizons_oldest(&horizons));
	data->captures = g_strv_contains((const char *const *)captures->pdata, DEFAULT_CAPTURE)
				 ? g_strdup(DEFAULT_CAPTURE)
				 : g_strjoinv(",", (char **)captures->pdata);
	return true;
}

Opened *opened_new(const char *path, GError **error)
{
	g_autoptr(Opened) opened = g_new0(Opened, 1);
	/* /tmp is often in memory, and a store can be large. */
	g_autofree char *folder =
		g_build_filename(g_getenv("TMPDIR") ?: "/var/tmp", "tally-open-XXXXXX", NULL);
	struct store_options options = { folder, .retention_ns = TALLY_MAX_UNIX_NS,
					 .raw_retention_ns = TALLY_MAX_UNIX_NS };

	if (g_mkdtemp(folder))
		opened->folder = g_steal_pointer(&folder);
	else
		fail_to_copy(folder, error);
	if (opened->folder && fill(opened, path, &options, error) &&
	    (opened->store = store_open(&options, error)) && survey_data(opened, error))
		return g_steal_pointer(&opened);
	g_prefix_error(error, "cannot open %s: ", path);
	return NULL;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

void opened_free(Opened *opened)
{
	store_close(opened->store);
	if (opened->folder)
		nftw(opened->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
	g_free(opened->folder);
	g_free(opened->data.match);
	g_free(opened->data.captures);
	g_free(opened->data.event);
	g_clear_pointer(&opened->data.named_since, g_hash_table_unref);
	g_free(opened);
}
