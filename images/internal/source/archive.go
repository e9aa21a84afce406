package source

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"skilld/internal/subpath"
)

// files opens the members of an archive or a folder.
type files func(name string) (io.ReadCloser, error)

func (f files) has(name string) bool {
	r, err := f(name)
	return err == nil && r.Close() == nil
}

// FromFolder reads an OCI layout. If it holds several images, wanted picks one
// by its names.
func FromFolder(dir *os.Root, wanted func(string) bool) (*Image, error) {
	folder := files(func(name string) (io.ReadCloser, error) {
		if info, err := dir.Stat(name); err != nil || !info.Mode().IsRegular() {
			return nil, invalid("it has no file %.200q", name)
		}
		return dir.Open(name)
	})
	if !folder.has("oci-layout") {
		return nil, invalid("the folder is no OCI layout: pack a root file system with tar first")
	}
	return fromLayout(folder, wanted)
}

// FromArchive reads a tar, compressed or not, that holds an OCI layout, the
// output of `docker save` or a root file system. The image reads from spool, an
// empty file, to which the tar is copied.
func FromArchive(ctx context.Context, r io.Reader, spool *os.File, maxBytes int64, wanted func(string) bool) (*Image, error) {
	plain, err := decompress(r)
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	whole := newMeter(plain, limit(ctx, maxBytes))
	members, isRoot, err := index(io.TeeReader(whole, spool), spool)
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(spool, whole); err != nil {
		return nil, err
	}
	switch {
	case isRoot:
		return fromRootfs(spool, Sum(whole.hash))
	case members.has("oci-layout"):
		return fromLayout(members, wanted)
	case members.has("manifest.json"):
		return fromDockerSave(members, wanted)
	}
	return nil, invalid("the tar holds no OCI layout, no saved image, and no root file system with /bin or /usr at its top")
}

// index reads a tar that is being copied to spool and notes where its members
// lie, until it turns out to be a root file system.
func index(r io.Reader, spool *os.File) (members files, isRoot bool, err error) {
	const maxMembers = 10_000
	sections := map[string][2]int64{}
	links := map[string]string{}
	archive := tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, false, invalid("it is not a whole tar file, plain or packed with gzip or zstd: %w", err)
		}
		if err != nil {
			return nil, false, err
		}
		name := path.Clean("/" + header.Name)
		if subpath.Within(name, "/bin") || subpath.Within(name, "/usr") {
			return nil, true, nil
		}
		if len(sections)+len(links) > maxMembers || len(name)+len(header.Linkname) > 1024 {
			continue // no image archive has these
		}
		switch header.Typeflag {
		case tar.TypeReg:
			offset, err := spool.Seek(0, io.SeekCurrent)
			if err != nil {
				return nil, false, err
			}
			sections[name] = [2]int64{offset, header.Size}
		case tar.TypeSymlink: // how `docker save` repeats a layer
			links[name] = path.Join(path.Dir(name), header.Linkname)
		case tar.TypeLink:
			links[name] = path.Clean("/" + header.Linkname)
		}
	}
	return func(name string) (io.ReadCloser, error) {
		clean := path.Clean("/" + name)
		section, ok := sections[clean]
		if !ok {
			section, ok = sections[links[clean]]
		}
		if !ok {
			return nil, invalid("%.200q in the archive: %w", name, fs.ErrNotExist)
		}
		return io.NopCloser(io.NewSectionReader(spool, section[0], section[1])), nil
	}, false, nil
}

// fromRootfs makes an image whose one layer is the tar in spool.
func fromRootfs(spool *os.File, digest v1.Hash) (*Image, error) {
	info, err := spool.Stat()
	if err != nil {
		return nil, err
	}
	config := fmt.Appendf(nil, `{"architecture":%q,"os":"linux","rootfs":{"type":"layers","diff_ids":[%q]}}`, platform().Architecture, digest)
	return assemble(config, []v1.Descriptor{{Digest: digest, Size: info.Size()}}, func(v1.Hash) (io.ReadCloser, error) {
		return io.NopCloser(io.NewSectionReader(spool, 0, info.Size())), nil
	})
}
