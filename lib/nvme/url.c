/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* nvme://HOST[:PORT][,HOST[:PORT]...]/NQN/NSID[?ARGUMENTS] */
#include "lib/url.h"

#include <ctype.h>
#include <inttypes.h>

#include "lib/nvme/nvme.h"

struct parser {
	struct nvme_params *params;
	char host_nqn[NVMF_NQN_SIZE + 1], host_id[64];
};

static int take_paths(struct nvme_params *params, const char **text)
{
	for (;; ++*text) {
		struct address *path = &params->paths[params->path_count];

		if (params->path_count++ == NVME_MAX_PATHS)
			return bad_url("it has more than %d hosts",
				       NVME_MAX_PATHS);
		*path = (struct address){ .port = NVME_PORT };
		if (url_take_server(text, path))
			return -EINVAL;
		if (**text != ',')
			return 0;
	}
}

/* An NQN may have slashes, so the NSID is what follows the last. */
static int take_namespace(struct nvme_params *params, const char **text)
{
	char path[NVMF_NQN_SIZE + sizeof("//4294967294")], *slash, *end = path;
	uintmax_t nsid = 0;
	size_t len;

	if (url_take_text(text, "?", "the path", path, sizeof(path)))
		return -EINVAL;
	for (len = strlen(path); len && path[len - 1] == '/';)
		path[--len] = '\0';
	slash = strrchr(path, '/');
	len = slash && slash > path ? (size_t)(slash - path) - 1 : 0;
	if (len && isdigit((uint8_t)slash[1]))
		nsid = strtoumax(slash + 1, &end, 10);
	if (!nsid || nsid >= NVME_NSID_ALL || *end)
		return bad_url(
			"it needs the subsystem's NQN, and then the namespace's number, such as /1");
	if (len > NVMF_NQN_SIZE)
		return bad_url("an NQN has at most %d bytes", NVMF_NQN_SIZE);
	memcpy(params->nqn, path + 1, len);
	params->nsid = (uint32_t)nsid;
	return 0;
}

static int take_value(struct argument argument, const char *name, char *value,
		      size_t room)
{
	const char *text = argument_value(argument);

	if (url_take_text(&text, "&", name, value, room))
		return -EINVAL;
	return *value ? 0 : bad_url("%s needs a value", name);
}

/* One for all paths, or one for each. */
static int take_sources(struct nvme_params *params, struct argument argument)
{
	const char *text = argument_value(argument);
	struct address *paths = params->paths;
	size_t count = 0;

	do {
		text += count > 0;
		if (url_take_text(&text, ",&", "host-traddr",
				  paths[count].source, sizeof(paths->source)))
			return -EINVAL;
		if (!*paths[count++].source)
			return bad_url("host-traddr needs an address");
	} while (*text == ',' && count < params->path_count);
	if (*text == ',' || (count > 1 && count < params->path_count))
		return bad_url(
			"host-traddr takes one address, or one for each host");
	for (; count < params->path_count; count++)
		memcpy(paths[count].source, paths->source,
		       sizeof(paths->source));
	return 0;
}

/* The names are nvme-cli's, and the kernel's. */
static int take_argument(void *context, struct argument argument)
{
	struct parser *parser = context;
	struct nvme_params *params = parser->params;

	if (argument_is_named(argument, "hostnqn"))
		return take_value(argument, "hostnqn", parser->host_nqn,
				  sizeof(parser->host_nqn));
	if (argument_is_named(argument, "hostid"))
		return take_value(argument, "hostid", parser->host_id,
				  sizeof(parser->host_id));
	if (argument_is_named(argument, "host-traddr") ||
	    argument_is_named(argument, "host_traddr"))
		return take_sources(params, argument);
	if (argument_is_named(argument, "keep-alive-tmo") ||
	    argument_is_named(argument, "keep_alive_tmo"))
		return argument_number(argument, 0, UINT16_MAX,
				       &params->keep_alive);
	if (argument_is_named(argument, "queues") ||
	    argument_is_named(argument, "nr-io-queues") ||
	    argument_is_named(argument, "nr_io_queues"))
		return argument_number(argument, 1, NVME_MAX_QUEUES,
				       &params->queues);
	return argument_common(argument, &params->timeout, &params->depth);
}

int nvme_parse_url(struct nvme_params *params, const char *text)
{
	struct parser parser = { .params = params };

	*params = (struct nvme_params){ .timeout = DEFAULT_TIMEOUT,
					.keep_alive = NVME_DEFAULT_KEEP_ALIVE,
					.depth = MAX_DEPTH,
					.queues = 1 };
	text = url_after(text, NVME_SCHEME);
	if (!text)
		return bad_url("it does not start with " NVME_SCHEME);
	if (take_paths(params, &text) || take_namespace(params, &text) ||
	    url_take_arguments(text, take_argument, &parser))
		return -EINVAL;
	return rdmastor_nvme_name_host(
		&params->host, *parser.host_nqn ? parser.host_nqn : NULL,
		*parser.host_id ? parser.host_id : NULL);
}
