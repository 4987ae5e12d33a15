#include "collector/ingest/packing.h"

bool packing_take_batch(void *context, const TallyImport *import, TallyBuilder *builder, bool last,
			GError **error)
{
	struct packing *packing = context;
	g_autoptr(GBytes) packed = tally_origin_pack(packing->origin, import, builder, last);
	g_autoptr(GBytes) frame = NULL;

	packing->unpacked_bytes += g_bytes_get_size(packed);
	if (packing->unpacked_bytes > packing->max_unpacked_bytes)
		return tally_fail(error, TALLY_ERROR_TOO_LARGE,
				  "the profile's stacks take more than %zu MiB once they are "
				  "written out\n  import it in parts, under one capture",
				  packing->max_unpacked_bytes / MIB);
	frame = tally_upload_encode(packed);
	g_byte_array_append(packing->upload, g_bytes_get_data(frame, NULL),
			    g_bytes_get_size(frame));
	return true;
}
