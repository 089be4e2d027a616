import openai
from llama_index.core import PromptTemplate
from llama_index.core.agent.workflow import ReActAgent
from llama_index.core.llms import CompletionResponse, CustomLLM, LLMMetadata
from llama_index.core.tools import FunctionTool
from shop import QUESTION, SUPPORT_PROMPT, Detail, Verdict


class Model(CustomLLM):
    """A model with no tool calling, so that everything travels as text."""

    @property
    def metadata(self):
        return LLMMetadata()

    def complete(self, prompt, formatted=False, **kwargs):
        reply = openai.OpenAI().chat.completions.create(
            model="m", messages=[{"role": "user", "content": prompt}]
        )
        return CompletionResponse(text=reply.choices[0].message.content)

    def stream_complete(self, prompt, formatted=False, **kwargs):
        yield self.complete(prompt)


def find_order(detail: Detail) -> str:
    """Find the order."""
    return "sent"


def refund() -> str:
    """Pay the order back."""
    return "paid"


async def ask():
    tools = [FunctionTool.from_defaults(find_order, name="lookup"), refund]
    await ReActAgent(llm=Model(), tools=tools, streaming=False).run(QUESTION)
    return Model().structured_predict(Verdict, PromptTemplate(SUPPORT_PROMPT), shop="Acme")
