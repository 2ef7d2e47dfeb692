/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* From a URL to its protocol. */
#include <ctype.h>

#include "lib/nfs/file.h"
#include "lib/nvme/nvme.h"
#include "lib/url.h"

#define KNOWN_FLAGS \
	(O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_CLOEXEC | O_DIRECT | O_SYNC)

static int refuse_url(const char *form)
{
	return bad_url("cannot use the URL as %s: %s", form, last_error.text);
}

static int open_file(const char *text, int flags, mode_t mode,
		     struct rdmastor **handle)
{
	struct nfs_url url;

	if (rdmastor_nfs_parse_url(&url, text))
		return refuse_url("nfs://HOST[:PORT]/PATH");
	if (url.is_read_only && (flags & O_ACCMODE) != O_RDONLY)
		return set_last_error(EROFS, "the URL says readonly");
	return file_open_url(&url, flags, mode, handle);
}

static int open_namespace(const char *text, int flags, struct rdmastor **handle)
{
	struct nvme_params params;

	if (nvme_parse_url(&params, text))
		return refuse_url("nvme://HOST[:PORT]/NQN/NSID");
	/* As for a device, O_CREAT and O_TRUNC change nothing. */
	if (flags & O_CREAT && flags & O_EXCL)
		return set_last_error(EINVAL, "a namespace cannot be created");
	return rdmastor_nvme_open(&params, flags, handle);
}

EXPORTED int rdmastor_open(const char *url, int flags, mode_t mode,
			   struct rdmastor **handle)
{
	const int access = flags & O_ACCMODE;

	*handle = NULL;
	if (flags & ~KNOWN_FLAGS || access == O_ACCMODE)
		return set_last_error(
			EINVAL,
			"cannot open with flags other than one access mode, O_CREAT, O_EXCL, O_TRUNC, O_CLOEXEC, O_DIRECT and O_SYNC");
	if (access == O_RDONLY && flags & (O_CREAT | O_TRUNC))
		return set_last_error(
			EINVAL, "O_CREAT and O_TRUNC need O_WRONLY or O_RDWR");
	/* One from a file or a form may have it by mistake, and name another
	 * file. */
	if (url && *url &&
	    (isspace((uint8_t)*url) || isspace((uint8_t)url[strlen(url) - 1])))
		return bad_url(
			"the URL starts or ends with white space; where a name does, write it as %%20");
	if (url && url_after(url, NFS_SCHEME))
		return open_file(url, flags, mode, handle);
	if (url && url_after(url, NVME_SCHEME))
		return open_namespace(url, flags, handle);
	return bad_url("the URL starts with neither " NFS_SCHEME
		       " nor " NVME_SCHEME);
}
