/* The current format, which is read only to move it to ClickHouse. The back end decodes it. */
#include "collector/store/migrate/sqlite_format.h"
#include "collector/store/span.h"
#include "collector/store/sqlite/blocks.h"
#include "collector/store/sqlite/dictionary.h"

struct stored_source {
	struct load_source life;
	Source *source;
	Span *span;
};

static struct load_source *read_source(Connection *connection, int64_t id, struct cursor identity,
				       struct cursor packed)
{
	g_autoptr(Source) source = source_new(identity.at, identity.left, &connection->failure);
	Span *span = source ? span_unpack(packed.at, packed.left, &connection->failure) : NULL;
	struct stored_source *stored;

	if (!span)
		return NULL;
	span->view.source = source;
	stored = g_new(struct stored_source, 1);
	*stored = (struct stored_source){ { span->view, span->last_start_ns, span->sequence },
					  g_steal_pointer(&source),
					  span };
	return &stored->life;
}

static void free_source(void *data)
{
	struct stored_source *stored = data;

	source_free(stored->source);
	span_free(stored->span);
	g_free(stored);
}

static struct sqlite_dictionary read_dictionary(Connection *connection, Rows *chunks)
{
	Dictionary *dictionary = dictionary_new(0, 0);

	while (connection_next(connection, chunks))
		dictionary_unpack(dictionary, rows_blob(chunks, 0), true, &connection->failure);
	return (struct sqlite_dictionary){ dictionary->functions,    dictionary->series,
					   dictionary->nodes,	     dictionary->extent.series,
					   dictionary->extent.nodes, dictionary };
}

static SeriesFacts *read_series_facts(Connection *connection, int64_t block)
{
	SeriesFacts *table = series_facts_new();

	blocks_read_series_facts(connection, block, NULL, table);
	return table;
}

const struct sqlite_format sqlite_format_v2 = { read_source, free_source, read_dictionary,
						(GDestroyNotify)dictionary_unref,
						read_series_facts };
