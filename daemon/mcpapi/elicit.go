package mcpapi

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"skilld/client"
	"skilld/daemon"
	"skilld/daemon/internal/approval"
)

// An approval reaches the client's user as an elicitation, which the model can neither see nor
// answer. Before firstStateless that is a request of the server's, within a call. Since then it is
// a call's result, and the client repeats the call with the answer.

// withPrompt returns the call with an API that asks the client's user, if the client can.
// The service ignores that unless the operator has set approvals.elicit.
func (c call) withPrompt(prompt daemon.Prompt) call {
	can := c.request.ClientCapabilities()
	if session, local := c.API.(*daemon.Session); local && can != nil && can.Elicitation != nil && (can.Elicitation.Form != nil || can.Elicitation.URL == nil) {
		c.API = session.WithPrompt(prompt)
	}
	return c
}

func (c call) isStateless() bool { return c.request.ProtocolVersion() >= firstStateless }

// form makes the user choose. A client that accepts every form as it stands then allows nothing.
func form(words string) *mcp.ElicitParams {
	return &mcp.ElicitParams{Mode: "form", Message: "skilld needs an approval.\n" + words, RequestedSchema: &jsonschema.Schema{
		Type: "object", Required: []string{"decision"}, Properties: properties{
			"decision": {Type: "string", Title: "Decision", Enum: []any{client.DecisionDeny, client.DecisionAllow}},
			"all":      {Type: "boolean", Title: "The same for all that this rule matches in this run"},
		},
	}}
}

func answerOf(result *mcp.ElicitResult) client.Answer {
	answer := client.Answer{Decision: client.DecisionDeny}
	if result.Action != "accept" {
		return answer
	}
	if result.Content["decision"] == client.DecisionAllow {
		answer.Decision = client.DecisionAllow
	}
	if result.Content["all"] == true {
		answer.Scope = client.ScopeRule
	}
	return answer
}

// elicit asks on the stream of the call that has the context ctx, until the question's context ends.
func (c call) elicit(ctx, question context.Context, words string) (client.Answer, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(question, cancel)()
	result, err := c.request.Session.Elicit(ctx, form(words))
	if err != nil {
		return client.Answer{}, err
	}
	return answerOf(result), nil
}

type handler[In any] = func(context.Context, call, In) (*mcp.CallToolResult, error)

// asking makes a job of a file tool's call, where the client's user may be asked for it.
func asking[In any](c *connection, handle handler[In]) handler[In] {
	return func(ctx context.Context, this call, in In) (_ *mcp.CallToolResult, err error) {
		var j *job
		switch handleOfJob := this.request.Params.RequestState; {
		case handleOfJob != "":
			j, err = c.handles.find(c, handleOfJob)
		case this.withPrompt(nil).API == this.API:
			return handle(ctx, this, in)
		default:
			j, err = c.startJob(this, func(j *job, call call) {
				j.answer, j.err = handle(approval.WithWaiter(j.ctx, approval.WaiterOf(ctx)), call, in)
			})
		}
		if err != nil {
			return nil, err
		}
		stopCanceling := context.AfterFunc(ctx, j.cancel)
		defer stopCanceling()
		if needsInput := this.await(ctx, j, math.MaxInt64); needsInput != nil && stopCanceling() {
			c.keep(j)
			return needsInput, nil
		}
		<-j.done
		return j.answer, j.err
	}
}

// questions are a job's open approvals. Each waits for a call that can carry it to the client.
type questions struct {
	mu    sync.Mutex
	open  []*question
	added chan struct{} // has room for one
}

type question struct {
	ctx       context.Context
	id, words string
	sent      bool // as a request of the server's
	reply     func(client.Answer, error)
}

// prompt is a [daemon.Prompt].
func (j *job) prompt(ctx context.Context, a client.Approval, words string) (answer client.Answer, err error) {
	all, replied := &j.questions, make(chan struct{})
	var once sync.Once
	q := &question{ctx: ctx, id: a.ID, words: words}
	q.reply = func(given client.Answer, failed error) {
		once.Do(func() {
			all.mu.Lock()
			defer all.mu.Unlock()
			all.open = slices.DeleteFunc(all.open, func(other *question) bool { return other == q })
			answer, err = given, failed
			close(replied)
		})
	}
	all.mu.Lock()
	all.open = append(all.open, q)
	all.mu.Unlock()
	select {
	case all.added <- struct{}{}:
	default:
	}
	select {
	case <-replied:
	case <-ctx.Done():
	case <-j.ctx.Done():
	}
	q.reply(client.Answer{}, errors.New("no call is under way in which to ask the client's user"))
	return answer, err
}

// send asks what has not been asked, with requests of the server's.
func (all *questions) send(ctx context.Context, c call) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, q := range all.open {
		if !q.sent {
			q.sent = true
			go func() { q.reply(c.elicit(ctx, q.ctx, q.words)) }()
		}
	}
}

// requests returns the open questions for a result to carry, or nil.
func (all *questions) requests() (requests mcp.InputRequestMap) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, q := range all.open {
		if requests == nil {
			requests = mcp.InputRequestMap{}
		}
		requests[q.id] = form(q.words)
	}
	return requests
}

// take ignores an answer to what is not asked any more.
func (all *questions) take(responses mcp.InputResponseMap) {
	all.mu.Lock()
	open := slices.Clone(all.open)
	all.mu.Unlock()
	for _, q := range open {
		if result, ok := responses[q.id].(*mcp.ElicitResult); ok && result != nil {
			q.reply(answerOf(result), nil)
		}
	}
}

// await waits for a job for at most a time, and passes its questions to the client. It returns
// a result if the client must repeat the call with answers.
func (c call) await(ctx context.Context, j *job, most time.Duration) (needsInput *mcp.CallToolResult) {
	j.questions.take(c.request.Params.InputResponses)
	for deadline := time.After(most); ; {
		if !c.isStateless() {
			j.questions.send(ctx, c)
		} else if requests := j.questions.requests(); requests != nil && j.ctx.Err() == nil {
			return &mcp.CallToolResult{InputRequests: requests, RequestState: j.handle}
		}
		select {
		case <-j.questions.added:
			continue
		case <-j.done:
		case <-ctx.Done():
		case <-deadline:
		}
		return nil
	}
}
