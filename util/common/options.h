/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The options that both storage tools take. A mistake ends the process, with
 * status 2.
 */
#ifndef UTIL_OPTIONS_H
#define UTIL_OPTIONS_H

#include <getopt.h>
#include <stdio.h>

#include "common/bench.h"
#include "common/usage.h"

enum {
	OPTION_BLOCK = 0x100,
	OPTION_DEPTH,
	OPTION_TIMEOUT,
	OPTION_TIME,
	OPTION_COUNT,
	OPTION_RANDOM,
	OPTION_STABLE,
	OPTION_JSON,
	OPTION_VERSION,
	OPTION_HELP,
	/* A tool's own start here. */
	OPTION_OWN,
};

/* clang-format off */
#define COMMON_OPTIONS                                          \
	{ "block", required_argument, NULL, OPTION_BLOCK },     \
	{ "depth", required_argument, NULL, OPTION_DEPTH },     \
	{ "timeout", required_argument, NULL, OPTION_TIMEOUT }, \
	{ "time", required_argument, NULL, OPTION_TIME },       \
	{ "count", required_argument, NULL, OPTION_COUNT },     \
	{ "random", no_argument, NULL, OPTION_RANDOM },         \
	{ "stable", no_argument, NULL, OPTION_STABLE },         \
	{ "version", no_argument, NULL, OPTION_VERSION },       \
	{ "json", no_argument, NULL, OPTION_JSON },             \
	{ "help", no_argument, NULL, OPTION_HELP }
/* clang-format on */

#define COMMON_HELP                                                                       \
	"      --block SIZE       bytes in a request, up to 4m (default 256k)\n"          \
	"      --depth N          requests in flight, up to 128 (default 16)\n"           \
	"      --timeout SECONDS  give up after so long without an answer (default 60)\n" \
	"      --time SECONDS     bench: how long to measure (default 3)\n"               \
	"      --count N          bench: measure this many requests instead\n"            \
	"      --random           bench: take the blocks at random\n"                     \
	"      --stable           bench: make each write durable by itself\n"             \
	"      --json             print the result, or the error, as JSON\n"              \
	"      --version          print the version\n"                                    \
	"      --help             print this, as does -h alone\n"                         \
	"\n"                                                                              \
	"A size is in bytes, or ends in k, m, g or t for a power of 1024.\n"              \
	"Exits with 1 on failure, and with 2 on bad usage.\n"

struct options {
	struct pace pace;
	unsigned int timeout;
	/* Only its count, its seconds, and the last three members. */
	struct bench bench;
	bool json;
	/* --time, --count, --random or --stable was given. */
	bool is_for_bench;
};

#define DEFAULT_OPTIONS                                                \
	{                                                              \
		.pace = { 256 * KIB, 16 }, .timeout = DEFAULT_TIMEOUT, \
		.bench.seconds = 3                                     \
	}

/* A number, which k, m, g or t may follow, for a power of 1024. */
uint64_t parse_size(const char *name, const char *text, uint64_t least,
		    uint64_t most);

/* Takes what getopt gave, unless it is the tool's own. */
void take_common_option(struct options *options, int option, const char *help);

/* Where JSON goes, or NULL. It stays out of the way of a copy's own bytes. */
FILE *json_stream(const struct options *options, const char *target);
/* To be called first. It answers a -h that is alone, or after the command. */
void set_up_process(int argc, char **argv, const char *help);

#endif
