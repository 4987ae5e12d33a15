#include "collector/store/check.h"

#include <stdio.h>

#include "collector/store/backend.h"
#include "collector/store/damage.h"
#include "tally/base/text.h"

#define MAX_LINES 1000

struct Check {
	uint64_t n_damaged, n_holes;
};

static void print_line(const Check *check, const char *label, const char *text)
{
	g_autofree char *safe = tally_text_message(text);

	if (check->n_damaged + check->n_holes <= MAX_LINES)
		printf("%s: %s\n", label, safe);
}

void check_report(Check *check, const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	check->n_damaged++;
	print_line(check, "damaged", text);
}

bool check_report_hole(void *context, const struct store_document *document, GError **error)
{
	Check *check = context;
	struct damage hole = damage_of_key(document->key);
	g_autofree char *text = damage_describe(&hole);

	check->n_holes++;
	print_line(check, "lost to earlier damage", text);
	return true;
}

bool check_store(const struct store_options *options, GError **error)
{
	Check check = { 0 };
	const struct store_backend *backend = store_backend_for(options);
	bool done = backend->check ? backend->check(options, &check, error)
				   : tally_fail(error, TALLY_ERROR_INVALID,
						"this store cannot be checked");

	if (check.n_damaged + check.n_holes > MAX_LINES)
		printf("and %s more\n",
		       tally_digits_grouped(check.n_damaged + check.n_holes - MAX_LINES).text);
	fflush(stdout);
	if (!done)
		return false;
	if (check.n_damaged)
		return tally_fail(error, TALLY_ERROR_DAMAGED,
				  "the store is damaged\n"
				  "  a collector rebuilds what it can when it reads the damage; "
				  "restore a backup to get back the rest");
	if (check.n_holes)
		return tally_fail(error, TALLY_ERROR_DAMAGED,
				  "the store has been repaired, but lacks data that was damaged\n"
				  "  restore a backup to get it back, or wait until it expires");
	printf("the store is intact\n");
	return true;
}
