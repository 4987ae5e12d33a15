#include "agent/process/copied_code.h"

#include "agent/files/memory.h"

#define COMPARED_BYTES 256

static const struct mapping *find_neighbour(const Maps *maps, const struct mapping *copy)
{
	if (!copy || copy->binary)
		return NULL;
	const struct mapping *before = maps_find(maps, copy->start - 1);
	const struct mapping *after = maps_find(maps, copy->end);

	return before && before->binary ? before : after && after->binary ? after : NULL;
}

bool copied_code_has_neighbour(const Maps *maps, uint64_t pc)
{
	return find_neighbour(maps, maps_find(maps, pc));
}

static bool is_alike(File *file, const struct mapping *mapping, uint32_t tid, uint64_t address)
{
	uint8_t of_file[COMPARED_BYTES], of_process[COMPARED_BYTES];

	address -= address % COMPARED_BYTES;
	return file_read(file, mapping->file_offset + (address - mapping->start), of_file,
			 sizeof(of_file)) == sizeof(of_file) &&
	       memory_read((pid_t)tid, address, of_process, sizeof(of_process)) &&
	       memcmp(of_file, of_process, sizeof(of_file)) == 0;
}

bool copied_code_find(Binaries *binaries, const Maps *maps, uint32_t tid, uint64_t pc,
		      struct mapping *original)
{
	const struct mapping *copy = maps_find(maps, pc), *neighbour = find_neighbour(maps, copy);

	if (!neighbour)
		return false;
	g_autoptr(File) file =
		binaries_open(binaries, neighbour->binary, mapping_at_pid(neighbour, tid));

	*original = (struct mapping){ copy->start, copy->end,
				      neighbour->file_offset + (copy->start - neighbour->start) };
	if (file && is_alike(file, original, tid, pc) && is_alike(file, original, tid, copy->start))
		original->binary = binary_ref(neighbour->binary);
	return original->binary;
}
