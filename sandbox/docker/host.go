package docker

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/docker/docker/client"

	"skilld/internal/text"
)

// findHost returns the address that the docker command would use.
func findHost() (string, error) {
	if host := os.Getenv(client.EnvOverrideHost); host != "" {
		return host, nil
	}
	dir := os.Getenv("DOCKER_CONFIG")
	if home, err := os.UserHomeDir(); dir == "" && err == nil {
		dir = filepath.Join(home, ".docker")
	}
	name := os.Getenv("DOCKER_CONTEXT")
	if name == "" && dir != "" {
		var config struct{ CurrentContext string }
		if err := readJSON(filepath.Join(dir, "config.json"), &config); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		name = config.CurrentContext
	}
	if cmp.Or(name, "default") == "default" {
		return client.DefaultDockerHost, nil
	}
	var meta struct {
		Endpoints struct{ Docker struct{ Host string } }
	}
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	if err := readJSON(filepath.Join(dir, "contexts", "meta", id, "meta.json"), &meta); err != nil {
		return "", fmt.Errorf("the Docker context %q: %w; choose another with `docker context use`, or set DOCKER_HOST", name, err)
	}
	return meta.Endpoints.Docker.Host, nil
}

func checkLocal(host string) error {
	if !strings.HasPrefix(host, "unix://") {
		return fmt.Errorf("the engine at %q is not on a Unix socket, and a remote one cannot see this host's folders; set DOCKER_HOST to a unix:// address", host)
	}
	return nil
}

func readJSON(name string, value any) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	if decoded := text.Decode(data); len(bytes.TrimSpace(decoded)) > 0 {
		err = json.Unmarshal(decoded, value)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	return nil
}
