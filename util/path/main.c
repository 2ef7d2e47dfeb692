/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * rdmastor-path: looks paths up as the provider does, and shows or empties its
 * cache.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/options.h"
#include "base/os.h"
#include "common/usage.h"
#include "print.h"
#include "resolve.h"

static const char usage[] =
	"Usage: rdmastor-path [OPTION...] GID...\n"
	"       rdmastor-path [OPTION...] --list | --flush\n"
	"\n"
	"Prints the InfiniBand path to each GID, from rdmastor's cache or else from the\n"
	"subnet administrator.\n"
	"\n"
	"  -C, --device NAME  the device, instead of the first with an active port\n"
	"  -P, --port N       its port\n"
	"      --pkey KEY     the partition, instead of the port's first\n"
	"      --tos N        the type of service, which is the class of service asked for\n"
	"      --timeout MS   give up after so long without an answer (default 10000)\n"
	"      --json         print a JSON array\n"
	"      --stats        count the queries, on standard error\n"
	"      --list         print every path in the cache\n"
	"      --flush        empty the cache\n"
	"  -h, --help         print this\n"
	"\n"
	"Exits with 1 if a GID has no path, and with 2 on bad usage.\n";

struct command {
	const char *device;
	uint64_t port, pkey, tos, timeout;
	int json, stats, list, flush;
};

static void parse_options(struct command *command, int argc, char **argv)
{
	const struct option options[] = {
		{ "device", required_argument, NULL, 'C' },
		{ "port", required_argument, NULL, 'P' },
		{ "pkey", required_argument, NULL, 'k' },
		{ "tos", required_argument, NULL, 's' },
		{ "timeout", required_argument, NULL, 't' },
		{ "json", no_argument, &command->json, 1 },
		{ "stats", no_argument, &command->stats, 1 },
		{ "list", no_argument, &command->list, 1 },
		{ "flush", no_argument, &command->flush, 1 },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, "C:P:h", options, NULL)) !=
	       -1) {
		if (option == 'C')
			command->device = optarg;
		else if (option == 'P')
			command->port = parse_number("port", optarg, 1,
						     UINT8_MAX - 1);
		else if (option == 'k')
			command->pkey = parse_number("pkey", optarg, 1,
						     UINT16_MAX);
		else if (option == 's')
			command->tos = parse_number("tos", optarg, 0,
						    UINT8_MAX);
		else if (option == 't')
			command->timeout = parse_number("timeout", optarg, 1,
							INT_MAX);
		else if (option == 'h')
			exit(fputs(usage, stdout) < 0);
		else if (option)
			errx(EXIT_USAGE, "see --help");
	}
	if (command->list + command->flush + (optind < argc) != 1)
		errx(EXIT_USAGE,
		     "give GIDs, or --list, or --flush: see --help");
}

static void parse_gids(struct lookup *lookup, char **texts, size_t count)
{
	lookup->count = count;
	lookup->wishes = calloc(count + 1, sizeof(*lookup->wishes));
	if (!lookup->wishes)
		err(EXIT_FAILURE, "cannot keep the GIDs");
	for (size_t i = 0; i < count; i++)
		if (inet_pton(AF_INET6, texts[i],
			      &lookup->wishes[i].request.entry.key.dgid) != 1)
			errx(EXIT_USAGE,
			     "'%s' is not a GID, such as fe80::2:c903:0:1491",
			     texts[i]);
}

static void find_port(const struct command *command, struct rs_sa_port *port)
{
	int error = rs_sa_query_port(port, command->device, (int)command->port);

	if (error == -ENETDOWN)
		errx(EXIT_FAILURE,
		     "the port is not active: check its cable, and that a subnet manager runs");
	if (error == -EPROTONOSUPPORT)
		errx(EXIT_FAILURE,
		     "the port is on Ethernet, which has no subnet administrator: choose another with --device");
	if (error)
		errx(EXIT_FAILURE,
		     "found no such InfiniBand port: \"ibstat\" lists those that there are");
}

/* A segment of ours that is of no use makes way for a new one. */
static int flush(const struct rs_options *options, struct lookup *lookup)
{
	int error = rs_path_cache_share(&lookup->cache, options->path_dir,
					&lookup->port, 0);
	char name[PATH_MAX] = "";

	if (!error) {
		rs_path_cache_flush(&lookup->cache, 0);
		rs_path_cache_close(&lookup->cache);
		return EXIT_SUCCESS;
	}
	rs_path_cache_name(name, sizeof(name), options->path_dir,
			   &lookup->port);
	if ((error == -EBADMSG || error == -EPROTONOSUPPORT) && !unlink(name))
		return EXIT_SUCCESS;
	warnx("cannot flush %s: %s", name, rs_path_cache_strerror(error));
	return EXIT_FAILURE;
}

static void open_cache(const struct rs_options *options, struct lookup *lookup)
{
	uint64_t lifetime = options->path_lifetime * RS_MSEC;
	int error = rs_path_cache_share(&lookup->cache, options->path_dir,
					&lookup->port, lifetime);
	char name[PATH_MAX] = "";

	if (!error)
		return;
	rs_path_cache_name(name, sizeof(name), options->path_dir,
			   &lookup->port);
	warnx("ignoring %s: %s", name, rs_path_cache_strerror(error));
	if (rs_path_cache_create(&lookup->cache, RS_SHARED_PATH_SLOTS,
				 lifetime))
		errx(EXIT_FAILURE, "out of memory");
}

static int by_destination(const void *first, const void *second)
{
	const struct rs_path_entry *a = first, *b = second;
	int order = memcmp(&a->key.dgid, &b->key.dgid, sizeof(a->key.dgid));

	return order ? order : memcmp(&a->key, &b->key, sizeof(a->key));
}

static int list(const struct rs_path_cache *cache, struct printer *printer)
{
	struct rs_path_entry *entries = calloc(cache->slot_count,
					       sizeof(*entries));
	size_t count = 0;

	if (!entries)
		err(EXIT_FAILURE, "cannot list the cache");
	for (size_t slot = 0; slot < cache->slot_count; slot++)
		count += rs_path_cache_at(cache, slot, &entries[count]) &&
			 !entries[count].is_absent;
	qsort(entries, count, sizeof(*entries), by_destination);
	for (size_t i = 0; i < count; i++)
		if (!i || by_destination(&entries[i - 1], &entries[i]))
			print_path(printer, &entries[i], "cache");
	free(entries);
	return EXIT_SUCCESS;
}

static bool report(const struct wish *wish, int error, struct printer *printer)
{
	const struct rs_path_request *request = &wish->request;
	struct gid_text gid = format_gid(&request->entry.key.dgid);

	if (wish->is_answered && request->status != RS_PATH_ABSENT) {
		print_path(printer, &request->entry,
			   request->status == RS_PATH_CACHED ? "cache" : "sa");
		return true;
	}
	if (wish->is_answered)
		warnx("no path to %s", gid.text);
	else if (error)
		warnx("no path to %s: it is not in the cache, and umad cannot be used (%s); that usually takes root",
		      gid.text, strerror(-error));
	else
		warnx("no path to %s: the subnet administrator did not answer",
		      gid.text);
	return false;
}

static int look_up(const struct command *command, struct lookup *lookup,
		   struct printer *printer)
{
	const struct rs_stats *stats = &lookup->stats;
	bool all_found = true;
	int error;

	for (size_t i = 0; i < lookup->count; i++) {
		struct rs_path_key *key = &lookup->wishes[i].request.entry.key;

		key->sgid = lookup->port.gid;
		key->pkey = command->pkey ?
				    (uint16_t)(command->pkey & RS_PKEY_MASK) :
				    lookup->port.pkey;
		key->tos = (uint16_t)command->tos;
	}
	error = resolve(lookup, command->timeout * RS_MSEC);
	for (size_t i = 0; i < lookup->count; i++)
		all_found &= report(&lookup->wishes[i], error, printer);
	if (command->stats)
		fprintf(stderr,
			"queries=%ju tables=%ju short_tables=%ju drops=%ju\n",
			(uintmax_t)stats->path_queries,
			(uintmax_t)stats->path_tables,
			(uintmax_t)stats->path_tables_short,
			(uintmax_t)stats->path_drops);
	return all_found ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run(const struct command *command, const struct rs_options *options,
	       struct lookup *lookup)
{
	struct printer printer = { .json = command->json };
	int status;

	find_port(command, &lookup->port);
	if (command->flush)
		return flush(options, lookup);
	open_cache(options, lookup);
	status = command->list ? list(&lookup->cache, &printer) :
				 look_up(command, lookup, &printer);
	rs_path_cache_close(&lookup->cache);
	if (!print_end(&printer))
		err(EXIT_FAILURE, "cannot write the output");
	return status;
}

int main(int argc, char **argv)
{
	struct command command = { .timeout = 10000 };
	static struct lookup lookup;
	struct rs_options options;

	parse_options(&command, argc, argv);
	parse_gids(&lookup, argv + optind, (size_t)(argc - optind));
	rs_options_define();
	rs_options_check_names();
	return rs_options_load(&options) ? EXIT_USAGE :
					   run(&command, &options, &lookup);
}
