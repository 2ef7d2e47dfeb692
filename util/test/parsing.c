/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* URLs, sizes and numbers on the command line. */
#include <criterion/criterion.h>
#include <setjmp.h>
#include <string.h>

#include "common/options.h"
#include "lib/nfs/nfs.h"
#include "lib/nvme/nvme.h"

static jmp_buf *on_exit_jump;

_Noreturn void __wrap_errx(int status, const char *format, ...);

_Noreturn void __wrap_errx(int status, const char *format, ...)
{
	cr_assert(on_exit_jump && status == EXIT_USAGE, "%s", format);
	longjmp(*on_exit_jump, 1);
}

static bool is_refused(uint64_t (*parse)(const char *, const char *, uint64_t,
					 uint64_t),
		       const char *text, uint64_t least, uint64_t most)
{
	static jmp_buf jump;

	on_exit_jump = &jump;
	if (setjmp(jump))
		return true;
	parse("option", text, least, most);
	return false;
}

/* Returns NULL, or what is wrong with it. */
static const char *url_parse(struct nfs_url *url, const char *text)
{
	return rdmastor_nfs_parse_url(url, text) ? rdmastor_error() : NULL;
}

Test(parsing, takes_urls_apart)
{
	static const char *const urls[][4] = {
		{ "nfs://host/a/b", "host", "20049", "/a/b" },
		{ "NFS://host", "host", "20049", "/" },
		{ "nfs://host:/a", "host", "20049", "/a" },
		{ "nfs://host:65535/a:b%20 #@&=+", "host", "65535",
		  "/a:b  #@&=+" },
		{ "nfs://host/%3f%2541%c3%A9%2Fb", "host", "20049",
		  "/?%41\xc3\xa9/b" },
		{ "nfs://host/100%/%4/%zz%", "host", "20049", "/100%/%4/%zz%" },
		{ "nfs://host/up?version=3", "host", "20049", "/up" },
		{ "nfs://host/a/?dircache=0&nfsport=7&", "host", "7", "/a/" },
		{ "nfs://host/a?vers=3&proto=rdma&port=7", "host", "7", "/a" },
		{ "nfs://host:1?sec=sys", "host", "1", "/" },
		{ "nfs://[fe80::1%25ce0]/a", "fe80::1%ce0", "20049", "/a" },
		{ "nfs://[fe80::1%eth0]:007/a", "fe80::1%eth0", "7", "/a" },
		{ "nfs://[::1]", "::1", "20049", "/" },
	};
	struct nfs_url url;

	for (size_t i = 0; i < ARRAY_SIZE(urls); i++) {
		cr_assert_null(url_parse(&url, urls[i][0]), "%s", urls[i][0]);
		cr_assert_str_eq(url.params.address.host, urls[i][1]);
		cr_assert_str_eq(url.params.address.port, urls[i][2]);
		cr_assert_str_eq(url.path, urls[i][3]);
	}
}

Test(parsing, takes_the_arguments_of_libnfs)
{
	struct nfs_url url;

	cr_assert_null(url_parse(&url,
				 "nfs://a/b?uid=07&gid=8&timeo=150&readonly"
				 "&mountport=9&rsize=8192&wsize=4096"));
	cr_assert(url.params.uid == 7 && url.params.gid == 8 &&
		  url.is_read_only);
	cr_assert(url.params.mount_port == 9 && (int)url.params.timeout == 15);
	cr_assert(url.params.max_read == 8192 && url.params.max_write == 4096);
}

Test(parsing, takes_the_version_as_mount_spells_it_too)
{
	struct nfs_url url;

	cr_assert_null(url_parse(&url, "nfs://a/b?vers=3"));
	cr_assert_eq(url.params.versions, NFS_V3);
	cr_assert_null(url_parse(&url, "nfs://a/b?nfsvers=4.1&uid=1"));
	cr_assert_eq(url.params.versions, NFS_V4_1);
}

Test(parsing, refuses_other_arguments_by_name)
{
	static const char *const urls[][2] = {
		{ "nfs://a/b?version=4.0", "'version=4.0'" },
		{ "nfs://a/b?uid=1&sec=krb5&gid=1", "'sec=krb5'" },
		{ "nfs://a/b?version=3&amp;uid=1", "'amp;uid=1'" },
		{ "nfs://a/b?version=3?uid=1", "'version=3?uid=1'" },
		{ "nfs://a/what?.txt", "%3F" },
		{ "nfs://a/what?", "%3F" },
		{ "nfs://a/b?uid", "uid takes a number" },
		{ "nfs://a/b?uid=-1", "uid takes a number" },
		{ "nfs://a/b?gid=4294967296", "gid takes a number" },
		{ "nfs://a/b?rsize=8k", "rsize takes a number" },
		{ "nfs://me@a/b", "user's name" },
		{ "nfs://a/b%00c", "%00" },
	};
	struct nfs_url url;

	for (size_t i = 0; i < ARRAY_SIZE(urls); i++) {
		const char *fault = url_parse(&url, urls[i][0]);

		cr_assert(fault && strstr(fault, urls[i][1]), "%s", urls[i][0]);
	}
}

Test(parsing, refuses_bad_urls)
{
	static const char *const urls[] = {
		"",
		"nfs:/host/a",
		"nfs://",
		"nfs:///a",
		"nfs://[]/a",
		"nfs://[::1/a",
		"nfs://[::1]x/a",
		"nfs://fe80::1/a",
		"nfs://host:0/a",
		"nfs://host:65536/a",
		"nfs://host:18446744073709551617/a",
		"nfs://host:-1/a",
		"nfs://host:1x/a",
	};
	char long_host[300];
	struct nfs_url url;

	for (size_t i = 0; i < ARRAY_SIZE(urls); i++)
		cr_assert_not_null(url_parse(&url, urls[i]), "%s", urls[i]);
	snprintf(long_host, sizeof(long_host), "nfs://%0256d/a", 0);
	cr_assert_not_null(url_parse(&url, long_host));
}

Test(parsing, takes_the_url_of_a_namespace_apart)
{
	struct nvme_params params;

	cr_assert(!nvme_parse_url(&params, "NVME://host/nqn.a:b/1"));
	cr_assert(params.path_count == 1 && params.nsid == 1);
	cr_assert_str_eq(params.paths[0].port, "4420");
	cr_assert_str_eq(params.nqn, "nqn.a:b");

	cr_assert(!nvme_parse_url(
		&params,
		"nvme://a:7,[::1],b/nqn.a/b%3F/4294967294?queues=3&depth=9"
		"&host-traddr=x,::2,y&hostnqn=nqn.me%26&keep_alive_tmo=0"
		"&hostid=01234567-89ab-cdef-0123-456789abcdef&timeo=25"));
	cr_assert(params.path_count == 3 && params.nsid == 4294967294U);
	cr_assert_str_eq(params.paths[0].port, "7");
	cr_assert_str_eq(params.paths[1].host, "::1");
	cr_assert_str_eq(params.paths[1].source, "::2");
	cr_assert_str_eq(params.nqn, "nqn.a/b?");
	cr_assert_str_eq(params.host.nqn, "nqn.me&");
	cr_assert(params.host.id[1] == 0x23 && !params.keep_alive);
	cr_assert(params.queues == 3 && params.depth == 9);
	cr_assert_eq((int)(params.timeout * 10), 25);

	cr_assert(!nvme_parse_url(&params, "nvme://a,b/n/1/?host-traddr=x"));
	cr_assert_str_eq(params.paths[1].source, "x");
}

Test(parsing, says_what_is_wrong_with_the_url_of_a_namespace)
{
	static const char *const urls[][2] = {
		{ "nvme:///n/1", "needs a host" },
		{ "nvme://a,/n/1", "needs a host" },
		{ "nvme://a,a,a,a,a,a,a,a,a/n/1", "more than 8" },
		{ "nvme://a", "needs the subsystem's NQN" },
		{ "nvme://a/n", "needs the subsystem's NQN" },
		{ "nvme://a//1", "needs the subsystem's NQN" },
		{ "nvme://a/n/0", "namespace's number" },
		{ "nvme://a/n/1x", "namespace's number" },
		{ "nvme://a/n/4294967295", "namespace's number" },
		{ "nvme://a/n/1?queues=33", "from 1 to 32" },
		{ "nvme://a/n/1?hostid=1", "must be a UUID" },
		{ "nvme://a/n/1?hostnqn", "needs a value" },
		{ "nvme://a/n/1?host-traddr=x,y", "one for each" },
		{ "nvme://a,b,c/n/1?host-traddr=x,y", "one for each" },
		{ "nvme://a/n/1?version=3", "'version=3' is not supported" },
	};
	struct nvme_params params;

	for (size_t i = 0; i < ARRAY_SIZE(urls); i++)
		cr_assert(nvme_parse_url(&params, urls[i][0]) == -EINVAL &&
				  strstr(rdmastor_error(), urls[i][1]),
			  "%s: %s", urls[i][0], rdmastor_error());
}

Test(parsing, reads_sizes)
{
	static const struct {
		const char *text;
		uint64_t size;
	} sizes[] = {
		{ "0", 0 },
		{ "010", 10 },
		{ "512B", 512 },
		{ "0x1b", 27 },
		{ "64k", 65536 },
		{ "0x10K", 16384 },
		{ "3MiB", 3 << 20 },
		{ "5gb", UINT64_C(5) << 30 },
		{ "16777215t", UINT64_C(16777215) << 40 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		cr_assert_eq(parse_size("size", sizes[i].text, 0, UINT64_MAX),
			     sizes[i].size, "%s", sizes[i].text);
}

Test(parsing, refuses_bad_sizes_and_numbers)
{
	static const char *const texts[] = {
		"",   "k",    "-1",  "+1",  " 1",	 "1 ",
		"0x", "1.5k", "1kk", "1ki", "16777216t", "18446744073709551616",
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		cr_assert(is_refused(parse_size, texts[i], 0, UINT64_MAX),
			  "'%s'", texts[i]);
		cr_assert(is_refused(parse_number, texts[i], 0, UINT64_MAX),
			  "'%s'", texts[i]);
	}
	cr_assert(!is_refused(parse_size, "1k", 1024, 1024));
	cr_assert(is_refused(parse_size, "1k", 0, 1023));
	cr_assert(is_refused(parse_size, "1k", 1025, 2048));
	cr_assert(!is_refused(parse_number, "128", 128, 128));
	cr_assert(is_refused(parse_number, "129", 1, 128));
	cr_assert(is_refused(parse_number, "0", 1, 128));
}
