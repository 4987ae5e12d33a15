#include "agent/stacks/detect.h"

#include "agent/stacks/runtimes.h"

static void set_segment(struct runtime_file *file, const TallyElf *elf)
{
	const Elf64_Phdr *segment;
	uint64_t largest = 0;

	for (size_t i = 0; (segment = tally_elf_segment(elf, i)); i++) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
		    segment->p_filesz <= largest)
			continue;
		largest = segment->p_filesz;
		file->segment_address = segment->p_vaddr;
		file->segment_offset = segment->p_offset;
	}
}

static struct runtime_file *recognise(const TallyElf *elf)
{
	for (enum runtime_id id = 0; id < RUNTIMES; id++) {
		struct runtime_file *file =
			runtimes[id]->recognise ? runtimes[id]->recognise(elf) : NULL;

		if (file) {
			file->runtime = id;
			set_segment(file, elf);
			return file;
		}
	}
	return NULL;
}

static void examine(Binaries *binaries, Binary *binary, struct mapped_at at)
{
	g_autoptr(File) file = binaries_open(binaries, binary, at);
	unsigned failures = file_failures(file);
	g_autoptr(TallyElf) elf = file_as_elf(&file);
	g_autofree struct runtime_file *found = elf ? recognise(elf) : NULL;

	if (file_failures(file) != failures) {
		binary_postpone(binary);
	} else if (file) {
		if (atomic_compare_exchange_strong(&binary->runtime, &(struct runtime_file *){ 0 },
						   found))
			found = NULL;
		binary->runtime_is_known = true;
	}
}

static bool is_candidate(const struct mapping *mapping)
{
	return mapping->binary && mapping->end - mapping->start >= RUNTIME_MIN_CODE_BYTES;
}

const struct runtime_file *detect_in_mapping(Binaries *binaries, const struct mapping *mapping,
					     uint32_t pid, uint64_t *bias)
{
	if (!is_candidate(mapping))
		return NULL;
	if (!mapping->binary->runtime_is_known)
		examine(binaries, mapping->binary, mapping_at_pid(mapping, pid));
	const struct runtime_file *file = mapping->binary->runtime;

	if (!file || file->segment_offset - mapping->file_offset >= mapping->end - mapping->start)
		return NULL;
	*bias = mapping->start + (file->segment_offset - mapping->file_offset) -
		file->segment_address;
	return file;
}

void detect_in_process(Binaries *binaries, struct process *process)
{
	const struct runtime_file *file = NULL;
	const struct mapping *mapping = NULL;
	bool is_sure = true;
	uint64_t bias = 0;

	for (size_t i = 0; !file && (mapping = maps_at(process->maps, i)); i++) {
		file = detect_in_mapping(binaries, mapping, process->pid, &bias);
		/* A file that did not answer may do so later. */
		is_sure &= !is_candidate(mapping) || mapping->binary->runtime_is_known ||
			   !mapping->binary->retry_us;
	}
	if (file != process->runtime.file || bias != process->runtime.bias) {
		process_forget_runtime(process);
		process->runtime =
			(struct process_runtime){ .file = file,
						  .binary =
							  file ? binary_ref(mapping->binary) : NULL,
						  .bias = bias };
	}
	process->runtime.is_known = file || is_sure;
}
