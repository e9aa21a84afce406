package skills

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestDiscovery(t *testing.T) {
	s, dir := files{
		"s/lower/skill.md":                  md("lower"),
		"s/group/deep/SKILL.md":             md("deep"),
		"s/folder/SKILL.md":                 md("My_Skill 2"),
		"s/outer/SKILL.md":                  md("outer"),
		"s/outer/sub/inner/SKILL.md":        md("inner"),
		"s/outer/references/skill.md":       "# A page about skills\n",
		"s/outer/node_modules/dep/SKILL.md": md("dep"),
		"s/.hidden/SKILL.md":                md("hidden"),
		"s/linked":                          "-> ../elsewhere/real",
		"elsewhere/real/SKILL.md":           "-> docs/main.md",
		"elsewhere/real/docs/main.md":       md("linked"),
		"s/README.md":                       "",
	}.load(t)
	equal(t, summary(s), "My_Skill 2@public/folder deep@public/group/deep inner@public/outer/sub/inner "+
		"linked@public/linked lower@public/lower outer@public/outer")
	wantProblems(t, s,
		`warning public/folder/SKILL.md:2: the name "My_Skill 2" should be`,
		`warning public/folder/SKILL.md:2: the name "My_Skill 2" is not the folder's`)
	equal(t, s.Skills[3].Dir, dir+"/elsewhere/real")
	equal(t, s.Skills[3].ContainerDir, "/mnt/skills/public/linked")
	equal(t, s.Skills[4].Location, "/mnt/skills/public/lower/skill.md")
}

func TestSourceThatIsOneSkill(t *testing.T) {
	dir := files{"a/SKILL.md": md("a"), "a/b/SKILL.md": md("b")}.write(t)
	t.Chdir(dir + "/a")
	s := openCatalog(t, Options{SkillsPath: "/skills/"}, ".").Snapshot()
	equal(t, summary(s), "a@public/a b@public/a/b")
	equal(t, s.Skills[0].Location, "/skills/public/a/SKILL.md")
	wantProblems(t, s)
}

func TestOddTreesAreReported(t *testing.T) {
	s, _ := files{
		"s/a/SKILL.md":         md("a"),
		"s/a/out":              "-> ../../x",
		"s/a/self":             "-> .",
		"s/bad\nname/SKILL.md": md("b"),
		"s/dangling":           "-> gone",
		"s/loop":               "-> loop",
		"s/pipe":               fifo,
		"s/up":                 "-> ..",
		"s/x":                  "-> ../x",
		"x/to-y":               "-> ../y",
		"y/to-x":               "-> ../x",
		"s/" + strings.Repeat("d/", 30) + "SKILL.md": md("d"),
	}.load(t)
	equal(t, summary(s), "a@public/a")
	wantProblems(t, s,
		"warning public/a/out: the symlink leaves the skill's folder",
		`error "public/bad\nname/SKILL.md": the folder's name holds a control character`,
		"warning public/"+strings.Repeat("d/", maxDepth)+"d: it is not searched",
		"error public/dangling: the symlink leads nowhere: no such file",
		"error public/loop: the symlink leads nowhere: too many levels",
		"warning public/up: the symlink is not followed",
		`warning public/x/to-y/to-x: the symlink is not followed: its folder was searched as "x"`)
	_, err := s.Lookup("dangling")
	wantRefusal(t, err, "skill_broken", "leads nowhere")
}

func TestHugeSkillLoadsAndAffectsNoOther(t *testing.T) {
	dir := files{"a/SKILL.md": md("a"), "a/0": "", "b/c/d/SKILL.md": md("d")}.write(t)
	for i := 1; i <= maxDirEntries+1; i++ {
		must(t, os.Link(dir+"/a/0", fmt.Sprint(dir, "/a/", i)))
	}
	s := openCatalog(t, Options{}, dir).Snapshot()
	equal(t, summary(s), "a@public/a d@public/b/c/d")
	wantProblems(t, s, "warning public/a: only 50000", "warning public/a: the search for skills inside this one stopped")
}

func TestSourceWithNoSkill(t *testing.T) {
	s, _ := files{"s/public/.curated/a/SKILL.md": md("a")}.load(t)
	wantProblems(t, s, `warning public: the source has no skill: no folder in it holds a SKILL.md; a dot folder such as ".curated"`)
	_, err := s.Lookup("a")
	wantRefusal(t, err, "skill_not_found", "there are no skills")
}

func TestUnreadableFolder(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root reads every folder")
	}
	dir := files{"a/SKILL.md": md("a"), "b/SKILL.md": md("b")}.write(t)
	must(t, os.Chmod(dir+"/a", 0))
	c := openCatalog(t, Options{Watch: true}, dir)
	wantProblems(t, c.Snapshot(), "error public/a: the folder cannot be searched for skills: permission denied")
	must(t, os.Chmod(dir+"/a", 0o755))
	equal(t, summary(c.Snapshot()), "a@public/a b@public/b")
}
