package origin

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"skilld/internal/refusal"
	"skilld/skills/internal/bundle"
)

const maxRedirects = 10

// transport is replaced by tests, to trust their own server.
var transport = http.DefaultTransport

func (o Origin) download(ctx context.Context) (*bundle.Bundle, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, o.Location, nil)
	if err != nil {
		return nil, invalid("the URL is malformed")
	}
	client := http.Client{Transport: transport, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		next.Header.Del("Referer") // it would carry a signed query
		switch {
		case next.URL.Scheme != "https":
			return errors.New("the server redirects to a URL that is not https")
		case len(earlier) > maxRedirects:
			return errors.New("the server redirects too often")
		}
		return nil
	}}
	response, err := client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if err != nil {
		return nil, failed("the download failed: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, failed("the server answers %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	if response.ContentLength > bundle.MaxArchive {
		return nil, bundle.ArchiveTooLarge()
	}
	b, err := bundle.FromArchive(response.Body, o.Path)
	switch class, code := refusal.Of(err); {
	case err != nil && class == refusal.Internal:
		return nil, failed("the download broke off: %w", err)
	case code == "invalid_archive" && strings.HasPrefix(response.Header.Get("Content-Type"), "text/html"):
		return nil, invalid("it is a web page, not an archive; the URL of a repository must end in .git")
	}
	return b, err
}
