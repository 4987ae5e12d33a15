#include "agent/perfdata/origin.h"

#include <sys/auxv.h>
#include <sys/utsname.h>

#include "agent/files/file.h"
#include "tally/base/file.h"
#include "tally/base/hex.h"
#include "tally/base/units.h"
#include "tally/elf/elf.h"

#define KERNEL_PATH "[kernel.kallsyms]"
#define VDSO_PATH "[vdso]"

static void add_id(PerfFile *file, const char *path, const void *notes, size_t size)
{
	struct perf_build_id id = { 0 };
	char hex[TALLY_ELF_ID_SIZE];

	if (g_hash_table_contains(file->build_ids, path) ||
	    !tally_elf_id_in_notes(notes, size, hex))
		return;
	id.length = tally_hex_decode(hex, id.bytes, sizeof(id.bytes));
	g_hash_table_insert(file->build_ids, g_strdup(path), g_memdup2(&id, sizeof(id)));
}

static void add_running_kernel(PerfFile *file)
{
	g_autoptr(GBytes) notes = tally_file_read("/sys/kernel/notes", "notes", 64 * KIB, NULL);
	const char *vdso = GSIZE_TO_POINTER(getauxval(AT_SYSINFO_EHDR));
	const Elf64_Ehdr *header = (const void *)vdso;

	if (notes)
		add_id(file, KERNEL_PATH, g_bytes_get_data(notes, NULL), g_bytes_get_size(notes));
	for (size_t i = 0; vdso && i < header->e_phnum; i++) {
		const Elf64_Phdr *segment = (const Elf64_Phdr *)(vdso + header->e_phoff) + i;

		if (segment->p_type == PT_NOTE)
			add_id(file, VDSO_PATH, vdso + segment->p_offset, segment->p_filesz);
	}
}

struct origin origin_of(PerfFile *file, int64_t written_ns)
{
	int64_t booted_ns = tally_unix_ns() - tally_monotonic_ns();
	struct utsname here;

	uname(&here);

	struct origin origin = {
		.same_host = g_strcmp0(file->host, here.nodename) == 0,
		.same_arch = !file->arch || strcmp(file->arch, here.machine) == 0,
		.written_ns = written_ns,
	};

	if (origin.same_host && g_strcmp0(file->kernel, here.release) == 0 &&
	    written_ns > booted_ns)
		add_running_kernel(file);
	return origin;
}

static bool is_older_than(const char *path, int64_t unix_ns)
{
	struct access agent = access_of_agent();
	g_autoptr(File) file = NULL;

	if (path[0] != '/' || file_open(&agent, path, 0, NULL, &file) != READ_OK)
		return false;
	struct timespec changed = file_status(file)->st_ctim;

	return changed.tv_sec * NS_PER_S + changed.tv_nsec <= unix_ns;
}

/* An inode proves nothing on another host, or once the file has changed: inodes are reused. */
void origin_identify(const struct origin *origin, const PerfFile *file, struct record_mmap *map)
{
	const char *path = g_str_has_prefix(map->path, KERNEL_PATH) ? KERNEL_PATH : map->path;
	const struct perf_build_id *id = g_hash_table_lookup(file->build_ids, path);

	if (id && !map->build_id_length) {
		map->build_id = id->bytes;
		map->build_id_length = id->length;
	}
	if (map->build_id_length || !origin->same_host ||
	    !is_older_than(map->path, origin->written_ns))
		map->inode = map->major = map->minor = 0;
}
