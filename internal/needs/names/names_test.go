package names

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestDistributions(t *testing.T) {
	for module, want := range map[string]string{
		"PIL.Image": "PIL pillow", "sklearn": "sklearn scikit-learn", "yaml": "yaml pyyaml", "typing_extensions": "typing_extensions typing-extensions",
		"google.genai.types": "google.genai google-genai", "google.cloud.acme.x": "google.cloud.acme ", "acme.x": "acme ", "pil": "pil ",
	} {
		provided, found := Distributions(module)
		if got := provided + " " + strings.Join(found[:min(len(found), 1)], ""); got != want {
			t.Errorf("%s gave %q, want %q", module, got, want)
		}
	}
	for name, want := range map[string]string{"OpenCV_Python": "opencv", "torch": "pytorch", "numpy": "numpy", "semgrep": "", "acme": ""} {
		if got := CondaForPip(name); got != want {
			t.Errorf("conda-forge has %s as %q, want %q", name, got, want)
		}
	}
}

func TestTablesAgree(t *testing.T) {
	for module, providers := range pip().providers {
		if PythonStandard(module) != "" || len(slices.Compact(slices.Sorted(slices.Values(providers)))) != len(providers) {
			t.Errorf("%s is in the standard library, or twice in %v", module, providers)
		}
	}
	for name := range pip().conda {
		if Normalize(name) != name {
			t.Errorf("%s is not normalized", name)
		}
	}
	for name, p := range programs().programs {
		if BaseProgram(name) || p.Pip != "" && !KnownPip(p.Pip) || p.NPM != "" && !KnownNPM(p.NPM) {
			t.Errorf("the program %s is a base program, or %+v is unknown", name, p)
		}
	}
	for library, uses := range implied() {
		installer, name, _ := strings.Cut(library, ":")
		if _, known := LookProgram(uses.Program); uses.Program != "" && !known || installer == "pip" && !KnownPip(name) || installer == "npm" && !KnownNPM(name) {
			t.Errorf("%s or its program is unknown", library)
		}
	}
}

func TestStandardLibraryIsThatOfTheHostsPython(t *testing.T) {
	out, err := exec.Command("python3", "-c", "import sys; print(*sys.stdlib_module_names)").Output()
	if err != nil {
		t.Skip("needs Python 3.10 or later:", err)
	}
	for module := range strings.FieldsSeq(string(out)) {
		if module[0] != '_' && PythonStandard(module) == "" {
			t.Errorf("standard.txt lacks %s", module)
		}
	}
}

func TestSecret(t *testing.T) {
	for want, variables := range map[bool]string{
		true:  "OPENAI_API_KEY GH_TOKEN DB_PASSWORD PGPASSWORD client_secret GITHUB_PAT SLACK_WEBHOOK_URL DATABASE_URL AWS_SECRET_ACCESS_KEY",
		false: "MAX_TOKENS TOKEN_FILE KEYWORD AUTH_URL BASE_URL STRIPE_PUBLIC_KEY NAME_PAT MODEL",
	} {
		for name := range strings.FieldsSeq(variables) {
			if Secret(name) != want {
				t.Errorf("Secret(%s) is not %v", name, want)
			}
		}
	}
}
