package rootfs

import (
	"archive/tar"
	"slices"
	"strconv"
	"strings"
	"time"

	"skilld/images/internal/etc"
	"skilld/sandbox"
)

// Adapt makes the tree fit for a sandbox whose PATH is searchPath: it has the
// sandbox's user and host name, `python`, and room for the backend's mounts.
func (t *Tree) Adapt(searchPath string) error {
	t.layer++
	for _, name := range []string{"proc", "sys", "dev", "tmp", "mnt", "run"} {
		t.root.children[name] = newDir()
	}
	delete(t.root.children, ".skilld") // the backends' own
	if home := t.root.children["home"]; !home.isDir() || home.mode == 0 {
		t.root.children["home"] = newDir()
	}
	t.root.children["home"].children[strings.TrimPrefix(sandbox.Home, "/home/")] = newDir()
	t.addPython(searchPath)

	for _, file := range []struct{ name, text string }{
		{"passwd", t.accounts("/etc/passwd", sandbox.UID) + etc.User("/bin/sh")},
		{"group", t.accounts("/etc/group", sandbox.GID) + etc.Group()},
		{"hosts", etc.Hosts},
		{"hostname", etc.Hostname},
		{"machine-id", etc.MachineID},
		{"resolv.conf", ""}, // images often keep that of the machine that built them
	} {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: "etc/" + file.name, Mode: 0o644, Size: int64(len(file.text)), ModTime: time.Unix(0, 0)}
		if err := t.apply(header, strings.NewReader(file.text)); err != nil {
			return err
		}
	}
	return nil
}

// addPython puts `python` beside python3, unless PATH has one.
func (t *Tree) addPython(searchPath string) {
	folderOf := func(program string) *node {
		for dir := range strings.SplitSeq(searchPath, ":") {
			if file := t.find(dir + "/" + program); file != nil && file.kind == tar.TypeReg && file.mode&1 != 0 {
				return t.find(dir)
			}
		}
		return nil
	}
	if dir := folderOf("python3"); dir != nil && folderOf("python") == nil {
		dir.children["python"] = &node{inode: &inode{kind: tar.TypeSymlink, mode: 0o777, link: "python3", modified: time.Unix(0, 0)}}
	}
}

// accounts returns the lines of passwd or group, less those that have the
// sandbox's name or id.
func (t *Tree) accounts(name string, id int) string {
	file := t.find(name)
	if file == nil || file.kind != tar.TypeReg || file.size == 0 || file.size > 1<<20 {
		return ""
	}
	data, _ := t.work.ReadFile(file.content)
	var kept strings.Builder
	for line := range strings.Lines(string(data)) {
		line = strings.TrimRight(line, "\r\n")
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[0] != "skill" && fields[2] != strconv.Itoa(id) {
			kept.WriteString(line + "\n")
		}
	}
	return kept.String()
}

// Item is a part of the root that the native backend puts in place: a symlink,
// an empty folder, or else a mount of what [Tree.Unpack] has at Path.
type Item struct {
	Path  string `json:"path"`
	Link  string `json:"link,omitempty"`
	Empty bool   `json:"empty,omitempty"`
}

// Items splits the root so that mount points can still be made in / and /home,
// and in every top-level folder that is empty.
func (t *Tree) Items() ([]Item, error) {
	const maxItems = 256
	items := slices.DeleteFunc(itemsIn("", t.root), func(item Item) bool {
		return slices.Contains([]string{"/proc", "/sys", "/dev", "/tmp", "/home"}, item.Path)
	})
	items = append(items, itemsIn("/home", t.root.children["home"])...)
	if len(items) > maxItems {
		return nil, tooLarge("the image has more than %d items in / and /home", maxItems)
	}
	return items, nil
}

func itemsIn(dirName string, dir *node) []Item {
	var items []Item
	for _, name := range dir.names() {
		child := dir.children[name]
		empty := child.isDir() && child.mode != 0 && len(child.children) == 0
		items = append(items, Item{Path: dirName + "/" + name, Link: child.link, Empty: empty})
	}
	return items
}
