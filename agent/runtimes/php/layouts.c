/* Written by .scripts/php-layouts, from the headers of each version. Do not edit. */
#include "agent/runtimes/php/layout.h"

/* clang-format off */
const struct php_layout php_layouts[] = {
	{ .minor = 1, .globals_frame = 488, .frame_opline = 0, .frame_function = 24,
	  .frame_flags = 40, .frame_previous = 48, .top_frame_bit = 17, .function_type = 0,
	  .function_name = 8, .function_class = 16, .function_file = 144,
	  .function_first_line = 152, .function_oplines = 72, .function_n_oplines = 68,
	  .built_in_type = 1, .class_name = 8, .opline_line = 24, .opline_bytes = 32,
	  .string_size = 16, .string_text = 24, },
	{ .minor = 2, .globals_frame = 488, .frame_opline = 0, .frame_function = 24,
	  .frame_flags = 40, .frame_previous = 48, .top_frame_bit = 17, .function_type = 0,
	  .function_name = 8, .function_class = 16, .function_file = 152,
	  .function_first_line = 160, .function_oplines = 88, .function_n_oplines = 80,
	  .built_in_type = 1, .class_name = 8, .opline_line = 24, .opline_bytes = 32,
	  .string_size = 16, .string_text = 24, },
	{ .minor = 4, .globals_frame = 488, .frame_opline = 0, .frame_function = 24,
	  .frame_flags = 40, .frame_previous = 48, .top_frame_bit = 17, .function_type = 0,
	  .function_name = 8, .function_class = 16, .function_file = 168,
	  .function_first_line = 176, .function_oplines = 104, .function_n_oplines = 96,
	  .built_in_type = 1, .class_name = 8, .opline_line = 24, .opline_bytes = 32,
	  .string_size = 16, .string_text = 24, },
	{ .minor = 5, .globals_frame = 512, .frame_opline = 0, .frame_function = 24,
	  .frame_flags = 40, .frame_previous = 48, .top_frame_bit = 17, .function_type = 0,
	  .function_name = 8, .function_class = 16, .function_file = 168,
	  .function_first_line = 176, .function_oplines = 104, .function_n_oplines = 96,
	  .built_in_type = 1, .class_name = 8, .opline_line = 24, .opline_bytes = 32,
	  .string_size = 16, .string_text = 24, },
	{ 0 },
};
