#include "collector/store/sqlite/export.h"

#include "collector/store/sqlite/vault.h"

static GBytes *copy_blob(Rows *rows, int column)
{
	struct cursor blob = rows_blob(rows, column);

	return g_bytes_new(blob.at, blob.left);
}

static void read_sources(Export *export, Link *link)
{
	g_autoptr(Rows) rows =
		link_select(link, "SELECT identity, span FROM sources ORDER BY agent, id", NULL);

	while (link_next(link, rows)) {
		struct export_source source = { copy_blob(rows, 0), copy_blob(rows, 1) };

		g_array_append_val(export->sources, source);
	}
}

static void read_receipts(Export *export, Link *link)
{
	g_autoptr(Rows) rows = link_select(
		link, "SELECT lower(hex(run)), first, last FROM receipts ORDER BY run, first",
		NULL);

	while (link_next(link, rows)) {
		struct export_receipt receipt = { "", rows_integer(rows, 1),
						  rows_integer(rows, 2) };

		g_strlcpy(receipt.run, (const char *)sqlite3_column_text(rows, 0),
			  sizeof(receipt.run));
		g_array_append_val(export->receipts, receipt);
	}
}

static void read_kinds(Export *export, Link *link)
{
	g_autoptr(Rows) rows = link_select(link, "SELECT DISTINCT kind FROM documents", NULL);

	while (link_next(link, rows))
		g_ptr_array_add(export->document_kinds,
				g_strdup((const char *)sqlite3_column_text(rows, 0)));
}

static void clear_source(void *data)
{
	struct export_source *source = data;

	g_bytes_unref(source->identity);
	g_bytes_unref(source->span);
}

Export *export_read(void *vault, GError **error)
{
	Database *database = ((Vault *)vault)->database;
	Link *link = database_read(database, error);

	if (!link)
		return NULL;

	Export *export = g_new(Export, 1);
	*export = (Export){ g_array_new(false, false, sizeof(struct export_source)),
			    g_array_new(false, false, sizeof(struct export_receipt)),
			    g_ptr_array_new_with_free_func(g_free) };
	g_array_set_clear_func(export->sources, clear_source);
	read_sources(export, link);
	read_receipts(export, link);
	read_kinds(export, link);
	if (!link_check(link, error))
		g_clear_pointer(&export, export_free);
	database_end_read(database, link);
	return export;
}

void export_free(Export *export)
{
	g_array_unref(export->sources);
	g_array_unref(export->receipts);
	g_ptr_array_unref(export->document_kinds);
	g_free(export);
}
