/* The sources and dictionaries of an SQLite store of format 1. */
#include "collector/store/migrate/sqlite_block.h"
#include "collector/store/migrate/v1.h"

/* NULL unless the source is an import, which its first block already shows. */
static V1Import *read_import(Connection *connection, int64_t id)
{
	g_autoptr(Rows) rows = connection_select(
		connection, "SELECT facts FROM tiles WHERE source = ?", VALUES(INTEGER(id)));
	g_autoptr(GArray) facts = g_array_new(false, false, sizeof(struct store_facts));
	V1Import *import = NULL;

	while (connection_next(connection, rows)) {
		g_array_set_size(facts, 0);
		/* A damaged block is reported when its turn comes. */
		if (!sqlite_block_facts(rows_blob(rows, 0), facts, NULL))
			continue;
		for (unsigned i = 0; i < facts->len; i++) {
			const struct store_facts *row =
				&g_array_index(facts, struct store_facts, i);

			if (!v1_is_imported(&row->facts))
				continue;
			import = import ?: v1_import_new();
			v1_import_add(import, row);
		}
		if (!import)
			break;
	}
	return import;
}

static struct load_source *read_source(Connection *connection, int64_t id, struct cursor identity,
				       struct cursor span)
{
	V1Import *import = read_import(connection, id);
	struct load_source *source =
		connection->failure ? NULL
				    : v1_source_new(identity, span, import, &connection->failure);

	g_clear_pointer(&import, v1_import_free);
	return source;
}

struct tables {
	GArray *functions, *series, *nodes;
	GPtrArray *labels;
	GStringChunk *text;
};

static void free_tables(void *data)
{
	struct tables *tables = data;

	g_array_unref(tables->functions);
	g_array_unref(tables->series);
	g_array_unref(tables->nodes);
	g_ptr_array_unref(tables->labels);
	g_string_chunk_free(tables->text);
	g_free(tables);
}

static bool read_functions(struct tables *tables, struct cursor section)
{
	while (section.left) {
		struct tally_function function = { cursor_varint(&section), .source_file = "" };

		function.build_id =
			g_string_chunk_insert_const(tables->text, cursor_string(&section));
		function.file = g_string_chunk_insert_const(tables->text, cursor_string(&section));
		function.start = cursor_varint(&section);
		function.name = g_string_chunk_insert(tables->text, cursor_string(&section));
		g_array_append_val(tables->functions, function);
	}
	return !section.failed;
}

static bool read_series(struct tables *tables, struct cursor section)
{
	while (section.left) {
		struct tally_label *labels = g_new(struct tally_label, V1_LABELS);
		struct series series = v1_series(&section, tables->text, labels);

		g_ptr_array_add(tables->labels, labels);
		g_array_append_val(tables->series, series);
	}
	return !section.failed;
}

/* `parents` has how far back each node's parent is. */
static bool read_nodes(struct tables *tables, struct cursor parents, struct cursor functions)
{
	while (parents.left) {
		uint64_t back = cursor_varint(&parents), function = cursor_varint(&functions);
		struct tally_tree_node node = { tables->nodes->len - back, function };

		if (!back || back > tables->nodes->len || function >= tables->functions->len)
			return false;
		g_array_append_val(tables->nodes, node);
	}
	return !parents.failed && !functions.failed;
}

/* A chunk has four sections: functions, series, and the two columns of nodes. */
static bool read_chunk(struct tables *tables, struct cursor chunk)
{
	g_autoptr(GString) buffer = g_string_new(NULL), other = g_string_new(NULL);
	struct cursor parents;

	if (!read_functions(tables, v1_section(&chunk, buffer)) ||
	    !read_series(tables, v1_section(&chunk, buffer)))
		return false;
	parents = v1_section(&chunk, buffer);
	return read_nodes(tables, parents, v1_section(&chunk, other));
}

static struct sqlite_dictionary read_dictionary(Connection *connection, Rows *chunks)
{
	struct tables *tables = g_new(struct tables, 1);

	*tables = (struct tables){ g_array_new(false, false, sizeof(struct tally_function)),
				   g_array_new(false, false, sizeof(struct series)),
				   g_array_new(false, true, sizeof(struct tally_tree_node)),
				   g_ptr_array_new_with_free_func(g_free),
				   g_string_chunk_new(64 * KIB) };
	g_array_set_size(tables->nodes, 1); /* the empty stack */
	while (connection_next(connection, chunks)) {
		unsigned n_series = tables->series->len, n_nodes = tables->nodes->len;

		if (read_chunk(tables, rows_blob(chunks, 0)))
			continue;
		g_array_set_size(tables->series, n_series);
		g_array_set_size(tables->nodes, n_nodes);
		v1_damaged(&connection->failure, "dictionary");
	}
	return (struct sqlite_dictionary){ (const void *)tables->functions->data,
					   (const void *)tables->series->data,
					   (const void *)tables->nodes->data,
					   tables->series->len,
					   tables->nodes->len,
					   tables };
}

const struct sqlite_format sqlite_format_v1 = {
	read_source, v1_source_free, read_dictionary, free_tables,
	.views =
		"CREATE TEMP VIEW blocks AS"
		" SELECT source, folded AS compacted, tier, start, id, dictionary, facts FROM tiles"
};
