#include "collector/store/clickhouse/legacy.h"

#include <stdlib.h>

#include "collector/store/clickhouse/documents.h"

#define KIND "migration"
#define RUNS_IN_DOCUMENT 100000

static bool write_document(ClickHouse *self, const char *key, const void *data, size_t size,
			   GError **error)
{
	g_autoptr(GBytes) body = g_bytes_new(data, size);

	return ch_put_documents(self, &(struct store_document){ KIND, key, body }, 1, error);
}

static bool take_progress(void *progress, const struct store_document *document, GError **error)
{
	if (g_bytes_get_size(document->body) != sizeof(struct ch_progress))
		return unpack_fail(error, "note of a migration");
	memcpy(progress, g_bytes_get_data(document->body, NULL), sizeof(struct ch_progress));
	return true;
}

bool ch_progress_read(ClickHouse *self, struct ch_progress *progress, GError **error)
{
	*progress = (struct ch_progress){ 0 };
	return ch_documents(self, KIND, "progress", take_progress, progress, error);
}

bool ch_progress_write(ClickHouse *self, const struct ch_progress *progress, GError **error)
{
	return write_document(self, "progress", progress, sizeof(*progress), error);
}

/* Ranges that overlap are equal, so that a search for one sequence number finds its range. */
static int compare_runs(const void *left, const void *right)
{
	const struct ch_legacy_run *a = left, *b = right;

	if (a->run != b->run)
		return a->run < b->run ? -1 : 1;
	return (a->first > b->last) - (a->last < b->first);
}

bool ch_legacy_write(ClickHouse *self, GArray *runs, GError **error)
{
	g_array_sort(runs, compare_runs);
	for (size_t first = 0; first < runs->len; first += RUNS_IN_DOCUMENT) {
		g_autofree char *key = g_strdup_printf("receipts/%012zu", first);
		size_t n_runs = MIN(runs->len - first, RUNS_IN_DOCUMENT);

		if (!write_document(self, key, &g_array_index(runs, struct ch_legacy_run, first),
				    n_runs * sizeof(struct ch_legacy_run), error))
			return false;
	}
	return true;
}

static bool take_runs(void *runs, const struct store_document *document, GError **error)
{
	g_array_append_vals(runs, g_bytes_get_data(document->body, NULL),
			    g_bytes_get_size(document->body) / sizeof(struct ch_legacy_run));
	return true;
}

bool ch_legacy_load(ClickHouse *self, GError **error)
{
	struct ch_progress progress;

	if (!ch_progress_read(self, &progress, error))
		return false;
	if (progress.done < progress.total)
		return tally_fail(error, TALLY_ERROR_CONFLICT,
				  "the migration into the database %s is unfinished\n"
				  "  let it finish, or run it again with --migrate to resume it",
				  ch_client_database(self->client));
	self->legacy = g_array_new(false, false, sizeof(struct ch_legacy_run));
	return !progress.total ||
	       ch_documents(self, KIND, "receipts/", take_runs, self->legacy, error);
}

bool ch_legacy_has(const ClickHouse *self, uint64_t run, uint64_t sequence)
{
	struct ch_legacy_run wanted = { run, sequence, sequence };

	return self->legacy->len && bsearch(&wanted, self->legacy->data, self->legacy->len,
					    sizeof(wanted), compare_runs);
}
