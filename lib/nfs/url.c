/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* nfs://HOST[:PORT]/PATH[?ARGUMENTS], as libnfs takes it, or mount(8). */
#include "lib/url.h"

#include <stdio.h>
#include <unistd.h>

#include "lib/nfs/nfs.h"

/* These ask for what is done anyway. No directory is read twice. */
static const char *const givens[] = {
	"sec=sys",    "xprtsec=none",		"debug=0",    "dircache=0",
	"dircache=1", "auto-traverse-mounts=1", "proto=rdma",
};

static int take_version(struct nfs_params *params, struct argument argument)
{
	static const struct {
		const char *text;
		unsigned int versions;
	} choices[] = { { "3", NFS_V3 },
			{ "4", NFS_V4 },
			{ "4.1", NFS_V4_1 },
			{ "4.2", NFS_V4_2 } };
	const char *text = argument_value(argument);
	const struct argument value = { text, strcspn(text, "&") };

	for (size_t i = 0; i < ARRAY_SIZE(choices); i++) {
		if (argument_is(value, choices[i].text)) {
			params->versions = choices[i].versions;
			return 0;
		}
	}
	return bad_url(
		"the argument '%.*s' is not supported; the version is 3, 4, 4.1 or 4.2",
		(int)MIN(argument.len, 100), argument.text);
}

static int take_port(struct address *address, struct argument argument)
{
	uint32_t port;
	int err = argument_number(argument, 1, UINT16_MAX, &port);

	snprintf(address->port, sizeof(address->port), "%hu", (uint16_t)port);
	return err;
}

static int take_argument(void *context, struct argument argument)
{
	struct nfs_url *url = context;
	struct nfs_params *params = &url->params;
	const struct {
		const char *name;
		uint32_t least, most, *value;
	} numbers[] = {
		{ "uid", 0, UINT32_MAX - 1, &params->uid },
		{ "gid", 0, UINT32_MAX - 1, &params->gid },
		{ "mountport", 1, UINT16_MAX, &params->mount_port },
		{ "rsize", 1, INT32_MAX, &params->max_read },
		{ "wsize", 1, INT32_MAX, &params->max_write },
	};

	for (size_t i = 0; i < ARRAY_SIZE(givens); i++)
		if (argument_is(argument, givens[i]))
			return 0;
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (argument_is_named(argument, numbers[i].name))
			return argument_number(argument, numbers[i].least,
					       numbers[i].most,
					       numbers[i].value);
	if (argument_is_named(argument, "version") ||
	    argument_is_named(argument, "vers") ||
	    argument_is_named(argument, "nfsvers"))
		return take_version(params, argument);
	if (argument_is_named(argument, "nfsport") ||
	    argument_is_named(argument, "port"))
		return take_port(&params->address, argument);
	if (!argument_is(argument, "readonly"))
		return argument_common(argument, &params->timeout,
				       &params->depth);
	url->is_read_only = true;
	return 0;
}

EXPORTED int rdmastor_nfs_parse_url(struct nfs_url *url, const char *text)
{
	*url = (struct nfs_url){ .params = { .address.port = "20049",
					     .versions = NFS_V3 | NFS_V4,
					     .uid = geteuid(),
					     .gid = getegid(),
					     .max_read = UINT32_MAX,
					     .max_write = UINT32_MAX } };
	text = url_after(text, NFS_SCHEME);
	if (!text)
		return bad_url("it does not start with " NFS_SCHEME);
	if (memchr(text, '@', strcspn(text, "/?")))
		return bad_url(
			"a user's name is for Kerberos, which is not supported; ?uid=N&gid=N gives an identity");
	if (url_take_server(&text, &url->params.address))
		return -EINVAL;
	if (*text == ',')
		return bad_url("it takes only one host");
	if (url_take_text(&text, "?", "the path", url->path, sizeof(url->path)))
		return -EINVAL;
	if (!*url->path)
		*url->path = '/';
	return url_take_arguments(text, take_argument, url);
}
