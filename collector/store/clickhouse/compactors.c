#include "collector/store/clickhouse/compactors.h"

#include "collector/store/clickhouse/documents.h"

#define KIND "compactors"
#define SIGN_EVERY_NS (10 * NS_PER_S)
#define SIGNATURE_LASTS_NS (40 * NS_PER_S)

static bool sign_until(ClickHouse *self, int64_t unix_ns, GError **error)
{
	return ch_put_documents(
		self, &(struct store_document){ KIND, self->compactors.name, NULL, unix_ns }, 1,
		error);
}

static bool count_other(void *context, const struct store_document *document, GError **error)
{
	struct ch_compactors *compactors = context;
	int order = strcmp(document->key, compactors->name);

	compactors->size += order != 0;
	compactors->place += order < 0;
	return true;
}

bool ch_compactors_sign(ClickHouse *self, GError **error)
{
	if (!self->compactors.name)
		self->compactors.name = g_uuid_string_random();
	if (self->compactors.size &&
	    tally_monotonic_ns() - self->compactors.signed_ns < SIGN_EVERY_NS)
		return true;

	struct ch_compactors compactors = { self->compactors.name, 0, 1, tally_monotonic_ns() };
	g_autoptr(GError) failure = NULL;
	/* A damaged list only makes this collector's share larger. */
	if ((!sign_until(self, tally_unix_ns() + SIGNATURE_LASTS_NS, &failure) ||
	     !ch_documents(self, KIND, "", count_other, &compactors, &failure)) &&
	    tally_error_cause(failure) != TALLY_ERROR_DAMAGED) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}
	self->compactors = compactors;
	return true;
}

void ch_compactors_leave(ClickHouse *self)
{
	if (self->compactors.size)
		sign_until(self, 1, NULL);
	g_free(self->compactors.name);
}
