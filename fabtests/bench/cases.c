/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "bench/cases.h"

#include "common/program.h"

#define SHAPE(name_, size_, window_, iterations_)              \
	.name = (name_), .size = (size_), .window = (window_), \
	.iterations = (iterations_)

/* No rig is closed before the end, so those with many peers come last. */
const struct bench_case bench_cases[] = {
	{ { SHAPE("single", 64, 1, 256) }, "", .function = case_stream },
	{ { SHAPE("stream", 64, 64, 1024) }, "", .function = case_stream },
	{ { SHAPE("reverse", 64, 1024, 1024) },
	  ", receives in reverse order",
	  .function = case_reverse },
	{ { SHAPE("medium", 64 * FT_KIB, 16, 32) },
	  "",
	  .function = case_stream },
	{ { SHAPE("large", FT_MIB, 4, 4) }, "", .function = case_stream },
	{ { SHAPE("pingpong", 64, 1, 128) },
	  ", there and back",
	  .function = case_pingpong },
	{ { SHAPE("duplex", 64 * FT_KIB, 16, 16) },
	  ", both ways at once",
	  .function = case_duplex },
	{ { SHAPE("write", 64 * FT_KIB, 16, 32) },
	  ", by fi_write",
	  .function = case_write,
	  .caps = FI_RMA },
	{ { SHAPE("read", 64 * FT_KIB, 16, 32) },
	  ", by fi_read",
	  .function = case_read,
	  .caps = FI_RMA },
	{ { SHAPE("register", 64 * FT_KIB, 1, 64) },
	  ", fi_mr_reg and fi_close",
	  .function = case_register,
	  .caps = FI_RMA },
	{ { SHAPE("atomic", 8, 64, 256) },
	  ", added by fi_atomic",
	  .function = case_atomic,
	  .caps = FI_ATOMIC },
	{ { SHAPE("fetch", 8, 1, 128) },
	  ", added by fi_fetch_atomic",
	  .function = case_fetch,
	  .caps = FI_ATOMIC },
	{ { SHAPE("depth", 64, 64, 1024), .posted = 10000 },
	  ", behind receives that never match",
	  .function = case_depth,
	  .own_rig = true },
	{ { SHAPE("fanin", 64, 64, 128), .peers = 8 },
	  ", from each of several peers",
	  .function = case_fanin,
	  .own_rig = true },
	{ { SHAPE("connect", 64, 1, 1) },
	  ", on a new connection",
	  .function = case_connect,
	  .own_rig = true },
	{ { SHAPE("memory", 64, 1, 1), .peers = 32 },
	  "; reports the memory that a peer takes",
	  .function = case_memory,
	  .own_rig = true },
	{ { SHAPE("idle", 64, 64, 1024), .peers = 1024 },
	  ", beside idle peers",
	  .function = case_idle,
	  .own_rig = true },
};

const struct bench_case custom_case = { { SHAPE("custom", 64, 64, 64) },
					"",
					.function = case_stream };
