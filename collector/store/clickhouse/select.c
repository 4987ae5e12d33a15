#include "collector/store/clickhouse/select.h"

#define MAX_SKIPPED_PARTS 32

ChSelect *ch_select_new(const char *format, ...)
{
	ChSelect *select = g_new0(ChSelect, 1);
	va_list arguments;

	select->sql = g_string_new(NULL);
	select->lists = g_array_new(false, false, sizeof(struct ch_list));
	select->result = g_string_new(NULL);
	select->skipped = g_ptr_array_new_with_free_func(g_free);
	va_start(arguments, format);
	g_string_append_vprintf(select->sql, format, arguments);
	va_end(arguments);
	return select;
}

void ch_select_add(ChSelect *select, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_string_append_vprintf(select->sql, format, arguments);
	va_end(arguments);
}

GString *ch_select_list(ChSelect *select, const char *name, const char *columns)
{
	struct ch_list list = { name, columns, g_string_new(NULL) };

	g_array_append_val(select->lists, list);
	return list.rows;
}

static GString *statement_of(const ChSelect *select)
{
	GString *sql = g_string_new(select->sql->str);
	g_autoptr(GString) readable = g_string_new("_part NOT IN (''");

	for (unsigned i = 0; i < select->skipped->len; i++)
		g_string_append_printf(readable, ", '%s'", (char *)select->skipped->pdata[i]);
	g_string_append_c(readable, ')');
	g_string_replace(sql, CH_READABLE, select->skipped->len ? readable->str : "1", 0);
	return g_string_append(sql, " FORMAT RowBinary");
}

/* Notes the part that made the select fail, if one did. True if it can run without it. */
static bool skip_part(ChSelect *select, const struct ch_exchange *exchange)
{
	g_autofree char *part = ch_exception_damaged_part(exchange->exception,
							  exchange->reply->str),
			*table = NULL;

	if (!part)
		return false;
	table = ch_exception_table(exchange->reply->str);
	ch_faults_add_part(select->faults, table ?: "that a statement read", part);
	if (!strstr(select->sql->str, CH_READABLE) || select->skipped->len == MAX_SKIPPED_PARTS ||
	    g_ptr_array_find_with_equal_func(select->skipped, part, g_str_equal, NULL))
		return false;
	g_ptr_array_add(select->skipped, g_steal_pointer(&part));
	return true;
}

bool ch_select_run(ChSelect *select, ChClient *client, const struct store_query *limits,
		   GError **error)
{
	select->faults = ch_client_faults(client);
	for (;;) {
		g_autoptr(GString) sql = statement_of(select);
		struct ch_exchange exchange = { sql->str, NULL, select->lists,
						.reply = select->result };
		g_autoptr(GError) failure = NULL;

		if (ch_client_send(client, limits, &exchange, &failure))
			break;
		if (!skip_part(select, &exchange)) {
			select->absent = ch_exception_is_absence(exchange.exception);
			g_propagate_error(error, g_steal_pointer(&failure));
			return false;
		}
	}
	select->rows = cursor_over(select->result->str, select->result->len);
	return true;
}

bool ch_select_check(const ChSelect *select, GError **error)
{
	return !select->rows.failed ||
	       tally_fail(error, TALLY_ERROR_UNAVAILABLE,
			  "ClickHouse's answer is not of the form expected\n"
			  "  check that --clickhouse names its HTTP interface");
}

void ch_select_free(ChSelect *select)
{
	for (size_t i = 0; i < select->lists->len; i++)
		g_string_free(g_array_index(select->lists, struct ch_list, i).rows, true);
	g_array_unref(select->lists);
	g_ptr_array_unref(select->skipped);
	g_string_free(select->sql, true);
	g_string_free(select->result, true);
	g_free(select);
}

bool ch_server_time(ChClient *client, int64_t *unix_ns, GError **error)
{
	g_autoptr(ChSelect) select = ch_select_new("SELECT toUInt32(now())");

	if (!ch_select_run(select, client, NULL, error))
		return false;
	*unix_ns = cursor_u32(&select->rows) * NS_PER_S;
	return true;
}
