#include "collector/store/clickhouse/crew.h"

#include "collector/store/clickhouse/documents.h"

#define KIND "compactors"
#define SIGN_EVERY_NS (10 * NS_PER_S)
#define SIGNATURE_LASTS_NS (40 * NS_PER_S)

static bool sign_until(ClickHouse *self, int64_t unix_ns, GError **error)
{
	return ch_put_documents(
		self, &(struct store_document){ KIND, self->crew.name, NULL, unix_ns }, 1, error);
}

static bool count_other(void *context, const struct store_document *document, GError **error)
{
	struct ch_crew *crew = context;
	int order = strcmp(document->key, crew->name);

	crew->size += order != 0;
	crew->place += order < 0;
	return true;
}

bool ch_crew_sign(ClickHouse *self, GError **error)
{
	if (!self->crew.name)
		self->crew.name = g_uuid_string_random();
	if (self->crew.size && tally_monotonic_ns() - self->crew.signed_ns < SIGN_EVERY_NS)
		return true;

	struct ch_crew crew = { self->crew.name, 0, 1, tally_monotonic_ns() };
	if (!sign_until(self, tally_unix_ns() + SIGNATURE_LASTS_NS, error) ||
	    !ch_documents(self, KIND, "", count_other, &crew, error))
		return false;
	self->crew = crew;
	return true;
}

void ch_crew_leave(ClickHouse *self)
{
	if (self->crew.size)
		sign_until(self, 1, NULL);
	g_free(self->crew.name);
}
