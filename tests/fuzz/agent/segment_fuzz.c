/* Whatever a spool file holds, what is sifted out of it is clean. */
#include "agent/uplink/segment.h"
#include "tests/support/fuzz.h"

static void check(GBytes *content)
{
	GByteArray *kept = g_byte_array_new();
	struct segment_census first = segment_sift(content, kept);
	g_autoptr(GBytes) sifted = g_byte_array_free_to_bytes(kept);
	struct segment_census second = segment_sift(sifted, NULL);
	g_autoptr(GBytes) stub = segment_stub(content);

	g_assert(second.batches == first.batches);
	g_assert(!first.batches || !second.damaged);
	g_assert(!stub || segment_sift(stub, NULL).batches == 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GBytes) content = g_bytes_new_static(data, size);
	/* Framed as well, or nothing would get past the checksum. */
	g_autoptr(GBytes) framed = tally_upload_encode(content);
	g_autofree char *name = g_strndup((const char *)data, MIN(size, 64));
	struct segment_id id;

	check(content);
	check(framed);
	if (name)
		segment_parse_name(name, &id);
	return 0;
}
