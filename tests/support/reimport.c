#include "tests/support/reimport.h"

#include "tally/profile/batches.h"
#include "tally/profile/origin.h"

static bool add_batch(void *profile, const TallyImport *import, TallyBuilder *builder, bool last,
		      GError **error)
{
	TallyOrigin origin = { "x", "x", 1 };
	g_autoptr(GBytes) packed = tally_origin_pack(&origin, import, builder, last);
	g_autoptr(GError) invalid = NULL;
	g_autoptr(TallyBatch) batch = tally_batch_decode(packed, &invalid);

	g_assert_no_error(invalid);
	tally_profile_add_batch(profile, batch, import->event);
	return true;
}

TallyProfile *reimport(const char *format, const void *data, size_t size, GError **error)
{
	g_autoptr(GBytes) file = g_bytes_new(data, size);
	g_autoptr(TallyProfile) profile = tally_profile_new();
	const struct tally_import_options options = { format, "cpu-clock", NULL, add_batch,
						      profile };
	g_autoptr(TallyImport) import = tally_import_parse(&options, file, error);

	return import ? g_steal_pointer(&profile) : NULL;
}

void reimport_exercise(const char *format, const void *data, size_t size)
{
	static const char *const formats[] = { "json", "top", "folded", "svg", "pprof" };
	g_autoptr(TallyProfile) profile = reimport(format, data, size, NULL);

	for (size_t i = 0; profile && i < G_N_ELEMENTS(formats); i++) {
		const struct tally_format *writer = tally_format_find(formats[i], NULL);
		g_autoptr(GBytes) bytes = tally_profile_render(
			profile, writer, &(struct tally_render){ "cpu-clock" });
		u128 total = tally_profile_total(profile, SIDE_MAIN, VALUE_WEIGHT);
		g_autoptr(TallyProfile) again = NULL;
		const char *text = g_bytes_get_data(bytes, &size);

		if (!writer->binary) {
			g_assert(!size || g_utf8_validate_len(text, size, NULL));
		} else if (total <= INT64_MAX &&
			   tally_profile_total(profile, SIDE_MAIN, VALUE_SAMPLES) <= INT64_MAX) {
			/* A marker and a process can make a stack too deep to read again. */
			again = reimport("pprof", text, size, NULL);
			g_assert(!again ||
				 tally_profile_total(again, SIDE_MAIN, VALUE_WEIGHT) == total);
		}
	}
}
